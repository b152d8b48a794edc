"""A new model's preprocessing, which is learnt, inherited or transferred, and its initial embeddings."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from operator import methodcaller
from pathlib import Path

import numpy as np

from mtkit.backends import Backend
from mtkit.errors import DataError, UsageError
from mtkit.evaluation.resegment import unit_of
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import Ancestor, Coverage, Manifest, SubwordSpec
from mtkit.models.tokenizer import SOURCE, TARGET, Tokenizer
from mtkit.recipes.training.data import TrainingData
from mtkit.recipes.training.normalising import NormalizedSource
from mtkit.recipes.training.request import Request
from mtkit.simultaneous import segmenter
from mtkit.text.languages import language_code, matching_tags, script_code
from mtkit.text.preprocessor import Preprocessor
from mtkit.text.typography import Typography
from mtkit.training.dataset import EncodedCorpus

COVERAGE_TOKENS = 10**7  # of the corpus, on which the coverage of word vectors is measured
SUBWORD_SAMPLE_BYTES = 100 << 20  # of all corpora together; subwords and casing are learnt from these
TYPOGRAPHY_BLOCKS = 16  # of each corpus; a block is about a megabyte


def is_replaced(request: Request, text: TrainingData, parent: ModelFolder | None) -> bool:
    """Is this a transfer, to languages or directions that the parent's preprocessing cannot express?"""
    if not parent or parent.manifest.pretrained:
        return False
    known = parent.manifest
    if not known.directions:
        return bool(text.directions) or not all(map(_same_writing, known.languages, request.languages))
    return not set(request.languages).union(*text.directions) <= {*known.languages_of(0), *known.languages_of(1)}


def with_parent_tags(request: Request, parent: ModelFolder | None) -> Request:
    """Use a multilingual parent's language tags where the match is clear, such as its `pt` for `pt-BR`."""
    if not parent or not parent.manifest.directions:
        return request
    known = {*parent.manifest.languages_of(0), *parent.manifest.languages_of(1)}
    asked = {*request.languages, *(tag for part in request.parts for tag in request.direction(part))}
    names = {tag: found[0] if len(found := matching_tags(tag, known)) == 1 else tag for tag in asked}
    if len(set(names.values())) < len(names):  # two varieties must not merge
        return request
    corpora = [
        replace(part, languages=part.languages and (names[part.languages[0]], names[part.languages[1]]))
        for part in request.corpora
    ]
    return replace(request, languages=[names[tag] for tag in request.languages], corpora=corpora)


def _same_writing(first: str, second: str) -> bool:
    """Another region needs no new subwords, but another script does."""
    scripts = {script_code(tag) for tag in (first, second) if tag != language_code(tag)}
    return language_code(first) == language_code(second) and len(scripts) < 2


def make(
    request: Request, backend: Backend, manifest: Manifest, text: TrainingData, parent: ModelFolder | None, folder: Path
) -> None:
    """Write the preprocessing into the new `folder`."""
    settings = manifest.config
    if parent and not is_replaced(request, text, parent):
        shutil.copytree(parent.preprocessing, folder)
        if settings.domain_tags or manifest.directions:
            Preprocessor.load(folder, request.languages).save_steps(settings.domain_tags)
    elif not isinstance(manifest.tokenizer, SubwordSpec):
        backend.learn_tokenizer(
            NormalizedSource(text.parts, request.languages[SOURCE], settings), request.languages, folder
        )
    else:
        steps = {
            name: getattr(settings, name) for name in ("subwords", "vocab_size", "tokenize", "truecase", "lowercase")
        }
        share = min(1, SUBWORD_SAMPLE_BYTES / sum(part.size for part in text.parts))
        samples = {
            direction: NormalizedSource(parts, direction[SOURCE], settings, share)
            for direction, parts in text.by_direction().items()
        }
        source = samples if text.directions else samples[request.direction()]
        learn = partial(Preprocessor.learn, source, request.languages, folder, seed=request.seed, **steps)
        preprocessor = learn()
        if parent:
            rows, size = Preprocessor.load(parent.preprocessing).vocabulary, settings.vocab_size
            while (excess := len(preprocessor.vocabulary) - len(rows)) > 0:
                size = min(size, len(preprocessor.vocabulary)) - excess
                if size < 1:
                    raise UsageError(f"this text has more characters than {parent.path} has subwords; drop --parent")
                preprocessor = learn(vocab_size=size)
            preprocessor.save_rows(transfer_rows(rows, preprocessor.vocabulary))
        sources = [source for source, *_ in text.first_pairs()]
        segmenter.Boundaries.learn(sources, unit_of(sources)).save(folder / segmenter.FILE)
    _learn_typography(manifest, text, folder)


def _learn_typography(manifest: Manifest, text: TrainingData, folder: Path) -> None:
    targets: dict[str, list[Iterable[list[str]]]] = defaultdict(list)
    for part, direction in text.directed_parts:
        side = TARGET if direction == part.direction else SOURCE
        # A pretrained model has its own code for the language.
        language = direction[TARGET] if manifest.directions else manifest.languages[TARGET]
        blocks = islice(part.source.blocks(), TYPOGRAPHY_BLOCKS)
        targets[language].append(map(methodcaller("texts", side), blocks))
    typography = Typography.load(folder)
    for language, corpora in targets.items():
        typography.learn(language, map("\n".join, chain(*corpora)))
    typography.save(folder)


def transfer_rows(rows: Sequence[str], pieces: Sequence[str]) -> list[str]:
    """Shared pieces keep their rows, and new ones take the freed rows in order, which is nearly that of frequency.

    So the parent's weights can be loaded unchanged, on any backend.
    """
    old, wanted = set(rows), set(pieces)
    new = (piece for piece in pieces if piece not in old)
    return [piece if piece in wanted else next(new, piece) for piece in rows]


def lineage(parent: ModelFolder, replaced_by: Sequence[str] | None) -> list[Ancestor]:
    """The model's ancestors, the oldest first."""
    kept = 1.0
    if replaced_by:
        rows = Preprocessor.load(parent.preprocessing).vocabulary
        kept = sum(old == new for old, new in zip(rows, replaced_by, strict=True)) / len(rows)
    directions = ["-".join(pair) for pair in parent.manifest.directions] or ["-".join(parent.manifest.languages)]
    return [*parent.manifest.provenance.lineage, Ancestor(parent.path.resolve().name, directions, round(kept, 4))]


def initial_embeddings(
    files: Sequence[Path], tokenizer: Tokenizer, corpus: EncodedCorpus, manifest: Manifest
) -> np.ndarray | None:
    """A vector for each piece: its own, else that of the word it spells, else that of the word in lower case."""
    if not files:
        return None
    from mtkit.lexicon.vectors import look_up

    pieces = tokenizer.vocabulary
    words = [piece.removeprefix("▁") or piece for piece in pieces]
    tables = [look_up(Path(file), [*pieces, *words, *map(str.lower, words)]) for file in files]
    if len({table.shape[1] for table in tables}) > 1:
        raise DataError(f"{' and '.join(map(str, files))} differ in their dimension; use vectors of one size")
    choices = np.concatenate(tables).reshape(-1, len(pieces), tables[0].shape[1])
    vectors = choices[np.isnan(choices[..., 0]).argmin(axis=0), np.arange(len(pieces))]
    vectors[:4] = np.nan  # the special tokens
    found = ~np.isnan(vectors[:, 0])
    if not found.any():
        raise DataError(f"{files[0]} has no vector for any subword of this text; use vectors of its languages")
    manifest.provenance.coverage = Coverage(float(found.mean()), float(found[corpus.ids[:COVERAGE_TOKENS]].mean()))
    return vectors
