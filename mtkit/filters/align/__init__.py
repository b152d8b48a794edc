"""Sentence alignment of parallel documents."""
