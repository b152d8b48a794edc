"""Pretrained Transformers models. Each is converted once into a model folder, which then needs no torch."""
