"""Bicleaner's classifier and hard rules as scorers. They take seconds to start, so they score a corpus at once."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtkit.errors import DataError, JobError, UsageError
from mtkit.external.bicleaner import ENVIRONMENT, launch
from mtkit.external.process import Command
from mtkit.filters.langid.column_order import is_swapped
from mtkit.filters.pairs.steps import PrecomputedScores
from mtkit.streams import Block
from mtkit.streams.files import errors_named, scratch

THRESHOLD = 0.5
_ORDER_SAMPLE = 1000  # pairs that are checked for the order of their columns


@dataclass
class Bicleaner:
    """A language pack holds a pickle and may name commands to run: use only one that you trust."""

    pack: Path  # its YAML file
    hardrules: bool = True
    langid: Path | None = None

    def __post_init__(self) -> None:
        _check_setup(self.langid)

    def score_all(self, blocks: Iterable[Block], workers: int | None) -> PrecomputedScores:
        blocks = _with_order_checked(blocks, _pack_languages(self.pack), str(self.pack))
        options: Command = [self.pack.absolute(), *([] if self.hardrules else ["--disable_hardrules"])]
        rows = _rows("bicleaner.bicleaner_classifier_full", options, blocks, workers, self.langid)
        scores = np.fromiter((float(row[0]) for row in rows), np.float32)
        return PrecomputedScores(f"Bicleaner's {self.pack}", scores, THRESHOLD, {})


@dataclass
class HardRules:
    """A pair scores 1, or 0 for the first rule that it breaks."""

    languages: Sequence[str]
    langid: Path | None = None

    def __post_init__(self) -> None:
        _check_setup(self.langid)

    def score_all(self, blocks: Iterable[Block], workers: int | None) -> PrecomputedScores:
        options = ["-s", self.languages[0], "-t", self.languages[1], "--annotated_output"]
        if not self.langid:
            options.append("--disable_lang_ident")
        blocks = _with_order_checked(blocks, self.languages, f"hardrules:{'-'.join(self.languages)}")
        rows = _rows("hardrules.bicleaner_hardrules", options, blocks, workers, self.langid)
        names = {"keep": 0}
        codes = np.fromiter((names.setdefault(row[1].partition("(")[0], len(names)) for row in rows), np.uint8)
        rules = {f"hardrules:{name}": codes == code for name, code in names.items() if code}
        return PrecomputedScores("Bicleaner's hard rules", (codes == 0).astype(np.float32), THRESHOLD, rules)


def _check_setup(langid: Path | None) -> None:
    if langid and not langid.is_file():
        raise UsageError(f"--langid {langid} is not a file; name fastText's lid.176.bin or lid.176.ftz")
    ENVIRONMENT.check(None)


def _pack_languages(pack: Path) -> list[str]:
    with errors_named(pack):
        metadata = pack.read_text(encoding="utf-8-sig", errors="replace")
    found = dict(re.findall(r"""^(source|target)_lang *: *["']?([\w-]+)""", metadata, re.MULTILINE))
    if len(found) < 2:
        raise DataError(f"{pack} has no source_lang or no target_lang; name the YAML file of a Bicleaner pack")
    return [found["source"], found["target"]]


def _with_order_checked(blocks: Iterable[Block], languages: Sequence[str], scorer_name: str) -> Iterator[Block]:
    """The same blocks. Swapped columns are refused, because Bicleaner would give every pair a low score."""
    for number, block in enumerate(blocks):
        if number == 0:
            pairs = list(zip(block.texts(0), block.texts(1), strict=True))
            if is_swapped(pairs[:: len(pairs) // _ORDER_SAMPLE + 1], languages):
                raise DataError(
                    f"{scorer_name} expects {languages[0]} in column 1 and {languages[1]} in column 2, "
                    "but the input has them in the other order; add --columns 2,1"
                )
        yield block


def normalize(text: str) -> str:
    """Bicleaner treats a CR as a line end, and a combining accent as noise."""
    return unicodedata.normalize("NFC", text).replace("\r", " ")


def _rows(
    module: str, options: Command, blocks: Iterable[Block], workers: int | None, langid: Path | None
) -> Iterator[list[str]]:
    """Run one of Bicleaner's programs, and yield its output columns for each pair."""
    with scratch() as folder:
        count = 0
        with errors_named(folder), (folder / "in").open("w", encoding="utf-8") as file:
            for block in blocks:
                file.write(normalize("".join(map("{}\t{}\n".format, block.texts(0), block.texts(1)))))
                count += len(block)
        if not count:
            return
        common = ["--scol", "1", "--tcol", "2", "--score_only"]
        launch(module, ["in", "out", *options, *common], folder, workers=workers, langid=langid)
        with (folder / "out").open(encoding="utf-8") as file:
            if (written := sum(1 for _ in file)) != count:
                raise JobError(f"Bicleaner scored {written:,} of {count:,} pairs; try again with -j 1")
            file.seek(0)
            yield from (line.split() for line in file)
