"""Train a Bicleaner language pack: mtkit makes the dictionaries, and Bicleaner its classifier."""

import gzip
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from mtkit.errors import UsageError
from mtkit.external.bicleaner import ENVIRONMENT, launch
from mtkit.filters.pairs.bicleaner.scoring import normalize
from mtkit.filters.pairs.sample import MAX_PAIRS, sample
from mtkit.lexicon.alignment import RaggedIds, learn
from mtkit.streams import Block, Report, Source
from mtkit.streams.files import atomic, scratch
from mtkit.text.tokens.tokenizer import Tokenizer
from mtkit.text.word_table import WordTable

_MIN_CLASSIFIER_PAIRS = 10_000  # Bicleaner's minimum
_MARKER_FILE = "trained-by-mtkit"


def train_pack(
    source: Source,
    languages: Sequence[str],
    folder: Path,
    classifier: str | None = None,
    *,
    seed: int = 1,
    max_pairs: int = MAX_PAIRS,
    workers: int | None = None,
    progress: Callable[[str], None] = lambda stage: None,
) -> Report:
    """The corpus should be clean. To avoid overfitting, the dictionaries and the classifier use separate pairs."""
    if folder.is_dir() and any(folder.iterdir()) and not (folder / _MARKER_FILE).is_file():
        raise UsageError(f"{folder} holds other files; name a new folder")
    if folder.is_file() or any(Path(file).resolve().is_relative_to(folder.resolve()) for file in source.files):
        raise UsageError(f"{folder} is a file, or holds the input; name a new folder")
    ENVIRONMENT.check(None)
    classifier = classifier or "extra_trees"
    report = Report(settings={"languages": list(languages), "classifier": classifier, "seed": seed})
    progress("reading")
    pairs = [
        (normalize(one), normalize(other))
        for one, other in sample(source, max_pairs, seed, report, _MIN_CLASSIFIER_PAIRS + 2_000)
    ]
    pairs = [pairs[index] for index in np.random.default_rng(seed).permutation(len(pairs))]
    classifier_pairs = max(_MIN_CLASSIFIER_PAIRS, len(pairs) // 10)
    with atomic(folder) as temporary, scratch() as scratch_dir:
        temporary.mkdir()
        progress("aligning words")
        _write_dictionaries(pairs[classifier_pairs:], languages, temporary)
        (scratch_dir / "pairs").write_text(
            "".join(f"{one}\t{other}\n" for one, other in pairs[:classifier_pairs]), encoding="utf-8"
        )
        progress("training Bicleaner")
        options = f"""
            -s {languages[0]} -t {languages[1]} -m {"-".join(languages)}.yaml
            -c classifier --classifier_type {classifier}
            -d source.dict.gz -D target.dict.gz -f source.counts.gz -F target.counts.gz
            --normalize_by_length --treat_oovs --relative_paths --seed {seed}
        """
        launch("bicleaner.bicleaner_train", [scratch_dir / "pairs", *options.split()], temporary, workers=workers)
        (temporary / _MARKER_FILE).touch()
    report.details |= {"classifier_pairs": classifier_pairs, "dictionary_pairs": len(pairs) - classifier_pairs}
    return report


def _write_dictionaries(pairs: list[tuple[str, str]], languages: Sequence[str], folder: Path) -> None:
    """For each side, `count word` and `translation word p(translation | word)`, in lower-case Moses tokens."""
    sides = [_tokens(lines, language) for lines, language in zip(zip(*pairs, strict=True), languages, strict=True)]
    for name, (own, words), (other, translations) in zip(("source", "target"), sides, sides[::-1], strict=True):
        _write(folder / f"{name}.counts.gz", map("{} {}".format, np.bincount(own.ids).tolist(), words))
        table = learn(own, other, min_prob=0.01)
        entries = zip(table.targets.tolist(), table.sources.tolist(), table.probs.tolist(), strict=True)
        rows = [f"{translations[target]} {words[word]} {prob:.4f}" for target, word, prob in entries]
        _write(folder / f"{name}.dict.gz", [*rows, *(f"{word} NULL 0.0001" for word in translations)])


def _tokens(lines: Sequence[str], language: str) -> tuple[RaggedIds, list[str]]:
    tokens = Tokenizer(language, moses=True, escape=False)(lines)
    block = Block("\n".join([*tokens, ""]).lower().encode())
    table = WordTable(capacity=None)
    found = table.look_up(block.array, *block.spans(0))
    return RaggedIds(found.ids, found.bounds, table.size), [word.decode() for word in table.types()]


def _write(path: Path, lines: Iterable[str]) -> None:
    path.write_bytes(gzip.compress("\n".join([*lines, ""]).encode(), 6, mtime=0))
