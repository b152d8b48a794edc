"""What all stages share: the tokenizer, each language's text as ids, its language model, and its word vectors."""

import json
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mtkit.backends import phrase
from mtkit.lexicon.alignment import RaggedIds
from mtkit.lexicon.ngrams import NGrams
from mtkit.lexicon.vectors import Vectors
from mtkit.models import artifacts
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import Manifest, Provenance
from mtkit.properties import cached_property
from mtkit.recipes.unsupervised.texts import Texts
from mtkit.smt.model import LM_FILE, LM_ORDER, PhraseModel, language_model, load_arrays, save_arrays
from mtkit.smt.tokenizer import WordTokenizer
from mtkit.streams.files import atomic, write_text
from mtkit.version import __version__

Models = tuple[Path, Path]  # the model folders for each direction, which may be one and the same


class SharedResources:
    """Each part is made when it is first needed, and kept in `work` for a resumed run."""

    def __init__(self, texts: Texts, languages: list[str], work: Path, seed: int) -> None:
        self.texts = texts
        self.languages = languages
        self.work = work
        self.seed = seed

    @cached_property
    def words(self) -> WordTokenizer:
        if not (self.work / "words").exists():
            with atomic(self.work / "words") as draft:
                WordTokenizer.learn(self.texts.batches, self.languages, draft)
        return WordTokenizer.load(self.work / "words")

    def encode(self, lines: list[str], side: int) -> RaggedIds:
        batches = (self.words.ids(lines[start : start + 10_000], side) for start in range(0, len(lines), 10_000))
        return RaggedIds.joined(
            [RaggedIds.of([row or [0] for row in rows], len(self.words.vocabulary)) for rows in batches]
        )

    @cached_property
    def sides(self) -> list[RaggedIds]:
        """Each language's monolingual sentences, and then its side of the real pairs."""
        return [RaggedIds.joined([self.encode(lines, side) for lines in self.texts.batches(side)]) for side in (0, 1)]

    @cached_property
    def language_models(self) -> list[NGrams]:
        models = []
        for side in (0, 1):
            if not (file := self._language_file(side)).exists():
                save_arrays(file, {"entries": language_model(self.sides[side]).entries()})
            models.append(NGrams.of(LM_ORDER, len(self.words.vocabulary), load_arrays(file)["entries"]))
        return models

    @cached_property
    def vector_files(self) -> list[Path]:
        """Each language's `.vec` file, in one space; the words are truecased tokens."""
        folder = self.work / "vectors"
        if not folder.exists():
            from mtkit.lexicon.induction import shared_vectors

            source, target = (list(chain.from_iterable(map(self._as_words, _chunks(side)))) for side in self.sides)
            *vectors, mapping = shared_vectors(source, target, self.seed)
            with atomic(folder) as draft:
                draft.mkdir()
                vectors[0].save(draft / "0.vec")
                vectors[1].save(draft / "1.vec")
                write_text(draft / "mapping.json", json.dumps(mapping))
        return [folder / f"{side}.vec" for side in (0, 1)]

    @cached_property
    def vectors(self) -> list[Vectors]:
        return list(map(Vectors.load, self.vector_files))

    def save(self, models: list[PhraseModel], stage_dir: Path) -> Models:
        """Write a phrase model for each direction, as ordinary model folders."""
        for side, (model, path) in enumerate(zip(models, self._folders(stage_dir), strict=True)):
            languages = self.languages[::-1] if side else self.languages
            manifest = Manifest(
                trained_by=phrase.backend.name,
                finished=True,
                languages=tuple(languages),
                tokenizer=phrase.backend.tokenizer_spec,
                artifacts=artifacts.PHRASE_BASED,
                provenance=Provenance(versions={"mtkit": __version__}),
            )
            with atomic(path) as draft:
                folder = ModelFolder(draft, manifest)
                self.words.save(folder.preprocessing, reverse=bool(side))
                folder.weights.mkdir()
                model.save(folder.weights)
                # All stages share the language models; the final model gets a copy of the linked file.
                (folder.weights / LM_FILE).symlink_to(Path("../../..", self._language_file(1 - side).name))
                folder.save()
        return self._folders(stage_dir)

    def load(self, models: Models) -> list[PhraseModel]:
        return [PhraseModel.load(path / "weights", len(self.words.vocabulary)) for path in models]

    def _as_words(self, text: RaggedIds) -> list[list[str]]:
        return self.words.to_words(text.rows())

    def _folders(self, stage_dir: Path) -> Models:
        return stage_dir / "forward", stage_dir / "reverse"

    def _language_file(self, side: int) -> Path:
        return self.work / f"language-{side}.npz"


def read_mapping(work: Path) -> dict[str, Any]:
    """How the two vector spaces were aligned. `failed` is true if the alignment probably failed."""
    return json.loads((work / "vectors" / "mapping.json").read_bytes())


def _chunks(text: RaggedIds) -> list[RaggedIds]:
    rows = np.arange(len(text.lengths))
    return [text.take(part) for part in np.array_split(rows, len(rows) // 50_000 + 1)]
