"""Translating with a trained model: the Translator, its stages, and the runtimes under it."""
