"""Train a Bicleaner language pack: mtkit makes the dictionaries, and Bicleaner its classifier."""

import gzip
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from mtkit.errors import UsageError
from mtkit.external.bicleaner import ENVIRONMENT, launch, scratch
from mtkit.filters.pairs.bicleaner.scoring import plain
from mtkit.filters.pairs.sample import MOST, sample
from mtkit.lexicon.alignment import RaggedIds, learn
from mtkit.streams import Block, Report, Source
from mtkit.streams.files import atomic
from mtkit.text.tokens.tokenizer import Tokenizer
from mtkit.text.word_table import WordTable

_FITTED = 10_000  # Bicleaner's least; a tenth of a larger sample
_MARK = "trained-by-mtkit"


def train_pack(
    source: Source,
    languages: Sequence[str],
    folder: Path,
    classifier: str | None = None,
    *,
    seed: int = 1,
    max_pairs: int = MOST,
    workers: int | None = None,
    progress: Callable[[str], None] = lambda stage: None,
) -> Report:
    """The corpus should be clean. The classifier would over-trust a dictionary of its own pairs, so it gets others."""
    if folder.is_dir() and any(folder.iterdir()) and not (folder / _MARK).is_file():
        raise UsageError(f"{folder} holds other files; name a new folder")
    if folder.is_file() or any(Path(file).resolve().is_relative_to(folder.resolve()) for file in source.files):
        raise UsageError(f"{folder} is a file, or holds the input; name a new folder")
    ENVIRONMENT.check(None)
    classifier = classifier or "extra_trees"
    report = Report(settings={"languages": list(languages), "classifier": classifier, "seed": seed})
    progress("reading")
    pairs = [(plain(one), plain(other)) for one, other in sample(source, max_pairs, seed, report, _FITTED + 2_000)]
    pairs = [pairs[index] for index in np.random.default_rng(seed).permutation(len(pairs))]
    fitted = max(_FITTED, len(pairs) // 10)
    with atomic(folder) as draft, scratch() as aside:
        draft.mkdir()
        progress("aligning words")
        _write_dictionaries(pairs[fitted:], languages, draft)
        (aside / "pairs").write_text("".join(f"{one}\t{other}\n" for one, other in pairs[:fitted]), encoding="utf-8")
        progress("training Bicleaner")
        options = f"""
            -s {languages[0]} -t {languages[1]} -m {"-".join(languages)}.yaml
            -c classifier --classifier_type {classifier}
            -d source.dict.gz -D target.dict.gz -f source.counts.gz -F target.counts.gz
            --normalize_by_length --treat_oovs --relative_paths --seed {seed}
        """
        launch("bicleaner.bicleaner_train", [aside / "pairs", *options.split()], draft, workers=workers)
        (draft / _MARK).touch()
    report.details |= {"classifier_pairs": fitted, "dictionary_pairs": len(pairs) - fitted}
    return report


def _write_dictionaries(pairs: list[tuple[str, str]], languages: Sequence[str], folder: Path) -> None:
    """For each side, `count word` and `translation word p(translation | word)`, in lower-case Moses tokens."""
    sides = [_tokens(lines, language) for lines, language in zip(zip(*pairs, strict=True), languages, strict=True)]
    for name, (own, words), (other, translations) in zip(("source", "target"), sides, sides[::-1], strict=True):
        _write(folder / f"{name}.counts.gz", map("{} {}".format, np.bincount(own.ids).tolist(), words))
        table = learn(own, other, least=0.01)
        entries = zip(table.targets.tolist(), table.sources.tolist(), table.chances.tolist(), strict=True)
        rows = [f"{translations[target]} {words[word]} {chance:.4f}" for target, word, chance in entries]
        _write(folder / f"{name}.dict.gz", [*rows, *(f"{word} NULL 0.0001" for word in translations)])


def _tokens(lines: Sequence[str], language: str) -> tuple[RaggedIds, list[str]]:
    tokens = Tokenizer(language, moses=True, escape=False)(lines)
    block, table = Block("\n".join([*tokens, ""]).lower().encode()), WordTable(capacity=None)
    found = table.look_up(block.array, *block.spans(0))
    return RaggedIds(found.ids, found.bounds, table.size), [word.decode() for word in table.types()]


def _write(path: Path, lines: Iterable[str]) -> None:
    path.write_bytes(gzip.compress("\n".join([*lines, ""]).encode(), 6, mtime=0))
