"""Phrase-based models from word vectors, refined by back-translation, then a neural student (after Monoses)."""

from mtkit.recipes.unsupervised.project import Project


def run(project: Project) -> None:
    pass
