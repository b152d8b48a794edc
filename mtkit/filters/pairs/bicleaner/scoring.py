"""Bicleaner's classifier and its hard rules as scorers. Each takes seconds to start, so it sees a corpus at once."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtkit.errors import JobError, UsageError
from mtkit.external.bicleaner import ENVIRONMENT, launch, scratch
from mtkit.external.process import Command
from mtkit.filters.pairs.steps import Scored
from mtkit.streams import Block
from mtkit.streams.files import errors_named

THRESHOLD = 0.5


@dataclass
class Bicleaner:
    """A language pack holds a pickle and may name commands to run: use only one that you trust."""

    pack: Path  # its YAML file
    hardrules: bool = True
    langid: Path | None = None

    def __post_init__(self) -> None:
        _check(self.langid)

    def score_all(self, blocks: Iterable[Block], workers: int | None) -> Scored:
        options: Command = [self.pack.absolute(), *([] if self.hardrules else ["--disable_hardrules"])]
        rows = _rows("bicleaner.bicleaner_classifier_full", options, blocks, workers, self.langid)
        scores = np.fromiter((float(row[0]) for row in rows), np.float32)
        return Scored(f"Bicleaner's {self.pack}", scores, THRESHOLD, {})


@dataclass
class HardRules:
    """A pair scores 1, or 0 for the first rule that it breaks."""

    languages: Sequence[str]
    langid: Path | None = None

    def __post_init__(self) -> None:
        _check(self.langid)

    def score_all(self, blocks: Iterable[Block], workers: int | None) -> Scored:
        options = ["-s", self.languages[0], "-t", self.languages[1], "--annotated_output"]
        options += [] if self.langid else ["--disable_lang_ident"]
        rows, names = _rows("hardrules.bicleaner_hardrules", options, blocks, workers, self.langid), {"keep": 0}
        codes = np.fromiter((names.setdefault(row[1].partition("(")[0], len(names)) for row in rows), np.uint8)
        rules = {f"hardrules:{name}": codes == code for name, code in names.items() if code}
        return Scored("Bicleaner's hard rules", (codes == 0).astype(np.float32), THRESHOLD, rules)


def _check(langid: Path | None) -> None:
    if langid and not langid.is_file():
        raise UsageError(f"--langid {langid} is not a file; name fastText's lid.176.bin or lid.176.ftz")
    ENVIRONMENT.check(None)


def plain(text: str) -> str:
    """Bicleaner takes a CR for the end of a line, and an accent apart from its letter for noise."""
    return unicodedata.normalize("NFC", text).replace("\r", " ")


def _rows(
    module: str, options: Command, blocks: Iterable[Block], workers: int | None, langid: Path | None
) -> Iterator[list[str]]:
    """The columns that a program writes for each pair."""
    with scratch() as folder:
        count = 0
        with errors_named(folder), (folder / "in").open("w", encoding="utf-8") as file:
            for block in blocks:
                file.write(plain("".join(map("{}\t{}\n".format, block.texts(0), block.texts(1)))))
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
