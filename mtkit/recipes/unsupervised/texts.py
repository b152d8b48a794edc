"""What an unsupervised job learns from, and what it is scored on."""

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

MAX_SENTENCES = 1_000_000  # of a language; they are held in memory
# With --minutes, the text is sampled, so that training the word vectors leaves time for the rest.
SENTENCES_PER_SECOND = 200
MIN_SAMPLE = 20_000
MIN_SENTENCES = 100
HELD_OUT_SHARE = 0.05
MAX_HELD_OUT = 1250
SCORING_SHARE = 0.7  # of what is held out
MAX_WORDS = 80  # in a sentence; and ten times as many bytes
MAX_REAL_PAIRS = 200_000


@dataclass(frozen=True)
class Texts:
    """Raw text. Lists of two are for the source and the target language. Field names are keys of the job's identity."""

    lines: list[list[str]]  # distinct, in random order
    held: list[list[str]]  # held out, only to score the stages
    tuning: list[list[str]]  # for choosing weights and checkpoints
    real: list[data.Pair]
    weights: list[float]  # of each real pair
    dev: list[data.Pair]  # only reported; nothing is chosen by it

    def hashes(self) -> dict[str, Any]:
        return {name: sha256(ascii(value).encode()).hexdigest() for name, value in vars(self).items()}

    def batches(self, side: int) -> Iterator[list[str]]:
        """All the training text of a language."""
        lines = [*self.lines[side], *(pair[side] for pair in self.real)]
        return (lines[start : start + 10_000] for start in range(0, len(lines), 10_000))


def read(request: Request, mono: Sequence[tuple[str, Source]], scratch: Path, report: Report) -> Texts:
    """`report` counts the monolingual lines that `read_mono` keeps; its notes count the others."""
    dev = data.read_dev(request, request.dev, report) if request.dev else []
    limit = min(MAX_SENTENCES, max(MIN_SAMPLE, round(SENTENCES_PER_SECOND * (request.seconds or 1e9))))
    real, weights = _real(request, dev, scratch, report) if request.parts else ([], [])
    lines, held, tuning = [], [], []
    for side, language in enumerate(request.languages):
        sources = [source for name, source in mono if name == language]
        files = read_mono(language, sources, dev, scratch, f"mono-{side}", report.notes)
        own = _sample(files, limit, request.seed, report)
        if len(own) < MIN_SENTENCES:
            raise DataError(
                f"--mono {language}= has {len(own)} distinct sentences of up to {MAX_WORDS} words; give at least "
                f"{MIN_SENTENCES}, one on each line, and many thousands for a useful model"
            )
        count = min(MAX_HELD_OUT, round(HELD_OUT_SHARE * len(own)))
        if real and not request.legacy:
            own = _unseen_first(own, real)
        held.append(own[: round(SCORING_SHARE * count)])
        tuning.append(own[len(held[-1]) : count])
        lines.append(own[count:])
        report.dropped["held-out"] += count
        report.written += len(own) - count
    return Texts(lines, held, tuning, real, weights, dev)


def _unseen_first(lines: list[str], real: list[data.Pair]) -> list[str]:
    """The first lines are held out, so they should not be sentences of the real pairs."""
    first = lines[: 20 * MAX_HELD_OUT]
    seen = find_seen([first], [Source.of(real)])
    return [first[index] for index in np.argsort(seen, kind="stable")] + lines[len(first) :]


def _sample(files: list[Path], limit: int, seed: int, report: Report) -> list[str]:
    blocks = [Source(file, columns=1, encoding="utf-8").blocks for file in files]
    total = sum(len(block) for own in blocks for block in own())
    sampled = sample((block for own in blocks for block in own()), limit, seed)
    lines = [line.decode().replace("\t", " ").strip() for line in sampled if len(line) <= 10 * MAX_WORDS]
    empty = lines.count("")
    lines = [line for line in lines if 0 < len(line.split()) <= MAX_WORDS]
    report.read += total
    report.dropped.update({"not-sampled" if total > limit else "duplicate": total - len(sampled), "empty": empty})
    report.dropped["too-long"] += len(sampled) - empty - len(lines)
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
        other_direction = request.direction(part) != request.direction()
        parts.append(replace(part, languages=None, reverse=part.reverse != other_direction))
    text = data.read(
        replace(request, source=None, corpora=parts, bidirectional=False, dev=Source.of(dev) if dev else None),
        scratch,
        lambda status: None,
        needs_dev=False,
    )
    if text.report.written > MAX_REAL_PAIRS:
        raise UsageError(
            f"with over {MAX_REAL_PAIRS:,} real pairs, plain back-translation works better; drop --unsupervised"
        )
    report.notes.append(f"real pairs: {text.report.summary()[0]}")
    pairs = [((record[0], record[1]), part.weight) for part in text.parts for record in part.source.records()]
    return [pair for pair, _ in pairs], [weight for _, weight in pairs]
