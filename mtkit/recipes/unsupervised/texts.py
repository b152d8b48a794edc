"""What an unsupervised job learns from, and what it is judged on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from mtkit.errors import DataError, UsageError
from mtkit.evaluation.seen import find_seen
from mtkit.filters.sample import sample
from mtkit.recipes.mono import read_mono
from mtkit.recipes.training import Request, data
from mtkit.streams import Report, Source

MOST_SENTENCES = 1_000_000  # of a language; they are held in memory
SENTENCES_A_SECOND, ALWAYS_TAKEN = 200, 20_000  # under --minutes, so that word vectors leave time for the rest
FEWEST_SENTENCES = 100
HELD_OUT_SHARE, MOST_HELD_OUT = 0.05, 1250
JUDGED_SHARE = 0.7  # of what is held out
LONGEST = 80  # words, and ten times as many bytes
MOST_REAL = 200_000


@dataclass(frozen=True)
class Texts:
    """Raw text. Where there are two of a thing, they are the source language's and the target language's."""

    lines: list[list[str]]  # distinct, in random order
    held: list[list[str]]  # for the judge alone
    tuning: list[list[str]]  # for choosing weights and checkpoints
    real: list[data.Pair]
    weights: list[float]  # of each real pair
    dev: list[data.Pair]  # only ever reported

    def hashes(self) -> dict[str, Any]:
        return {name: sha256(ascii(value).encode()).hexdigest() for name, value in vars(self).items()}

    def batches(self, side: int) -> Iterator[list[str]]:
        """All the training text of a language."""
        lines = [*self.lines[side], *(pair[side] for pair in self.real)]
        return (lines[start : start + 10_000] for start in range(0, len(lines), 10_000))


def read(request: Request, mono: Sequence[tuple[str, Source]], scratch: Path, report: Report) -> Texts:
    """`report` counts the monolingual lines that `read_mono` lets through; its notes tell of the rest."""
    dev = data.read_dev(request, request.dev, report) if request.dev else []
    limit = min(MOST_SENTENCES, max(ALWAYS_TAKEN, round(SENTENCES_A_SECOND * (request.seconds or 1e9))))
    real, weights = _real(request, dev, scratch, report) if request.parts else ([], [])
    lines, held, tuning = [], [], []
    for side, language in enumerate(request.languages):
        sources = [source for name, source in mono if name == language]
        files = read_mono(language, sources, dev, scratch, f"mono-{side}", report.notes)
        own = _sample(files, limit, request.seed, report)
        if len(own) < FEWEST_SENTENCES:
            raise DataError(
                f"--mono {language}= has {len(own)} distinct sentences of up to {LONGEST} words; give at least "
                f"{FEWEST_SENTENCES}, one on each line, and many thousands for a useful model"
            )
        count = min(MOST_HELD_OUT, round(HELD_OUT_SHARE * len(own)))
        if real and not request.legacy:
            own = _unseen_first(own, real)
        held.append(own[: round(JUDGED_SHARE * count)])
        tuning.append(own[len(held[-1]) : count])
        lines.append(own[count:])
        report.dropped["held-out"] += count
        report.written += len(own) - count
    return Texts(lines, held, tuning, real, weights, dev)


def _unseen_first(lines: list[str], real: list[data.Pair]) -> list[str]:
    """The first lines are held out, so they should not be sentences of the real pairs."""
    first = lines[: 20 * MOST_HELD_OUT]
    seen = find_seen([first], [Source.of(real)])
    return [first[index] for index in np.argsort(seen, kind="stable")] + lines[len(first) :]


def _sample(files: list[Path], limit: int, seed: int, report: Report) -> list[str]:
    blocks = [Source(file, columns=1, encoding="utf-8").blocks for file in files]
    total = sum(len(block) for own in blocks for block in own())
    drawn = sample((block for own in blocks for block in own()), limit, seed)
    lines = [line.decode().replace("\t", " ").strip() for line in drawn if len(line) <= 10 * LONGEST]
    empty, lines = lines.count(""), [line for line in lines if 0 < len(line.split()) <= LONGEST]
    report.read += total
    report.dropped.update({"not-sampled" if total > limit else "duplicate": total - len(drawn), "empty": empty})
    report.dropped["too-long"] += len(drawn) - empty - len(lines)
    for file in files:
        file.unlink()
    return lines


def _real(request: Request, dev: list[data.Pair], scratch: Path, report: Report) -> tuple[list[data.Pair], list[float]]:
    """The given pairs that share no side with a dev pair, and their weights."""
    parts = []
    for part in request.parts:
        if part.tag or set(request.direction(part)) != set(request.languages):
            wanted = f"real {'-'.join(request.languages)} pairs"
            raise UsageError(f"--unsupervised makes its own synthetic pairs, and takes only {wanted}; drop the others")
        parts.append(
            replace(part, languages=None, reverse=part.reverse != (request.direction(part) != request.direction()))
        )
    text = data.read(
        replace(request, source=None, corpora=parts, bidirectional=False, dev=Source.of(dev) if dev else None),
        scratch,
        lambda status: None,
        needs_dev=False,
    )
    if text.report.written > MOST_REAL:
        raise UsageError(
            f"with over {MOST_REAL:,} real pairs, plain back-translation serves better; drop --unsupervised"
        )
    report.notes.append(f"real pairs: {text.report.summary()[0]}")
    pairs = [((record[0], record[1]), part.weight) for part in text.parts for record in part.source.records()]
    return [pair for pair, _ in pairs], [weight for _, weight in pairs]
