"""Latency over a whole talk, whose output has no sentences of its own (Iranzo-Sánchez et al. 2021)."""

import math
from collections.abc import Sequence

from mtkit.errors import DataError, UsageError
from mtkit.evaluation import latency, texts
from mtkit.evaluation.curves import Point, quality
from mtkit.evaluation.latency import Latency, Unit, units
from mtkit.evaluation.pairs import read_pairs
from mtkit.evaluation.resegment import resegment, unit_of
from mtkit.evaluation.texts import Named, check_lengths
from mtkit.streams import Source


def read_talk(actions: str, output: str, test_set: Source) -> list[Named]:
    """The four texts that `score_talk` takes."""
    files = [texts.read(file, test_set.encoding, allow_tabs=True) for file in (actions, output)]
    pairs = read_pairs(test_set)
    source = Named(test_set.name, [pair.source for pair in pairs])
    return [*files, source, Named(test_set.name, [pair.reference for pair in pairs])]


def score_talk(
    actions: Named,
    output: Named,
    source: Named,
    reference: Named,
    *,
    scale: float = 1.0,
    unit: Unit | None = None,
    language: str | None = None,
) -> Point:
    """`actions` holds an R for each source unit read and a W for each unit written, in order."""
    if not 0 <= scale <= 1:
        raise UsageError(f"--scale must be from 0 to 1, not {scale}; 0.95 is usual")
    check_lengths(reference, [source])
    unit, source_unit = unit or unit_of(reference.lines), unit_of(source.lines)
    delays, read = _delays(actions)
    sources = [len(units(line, source_unit)) for line in source.lines]
    written = sum(len(units(line, unit)) for line in output.lines)
    for letter, count, text, size, name in (
        ("R", read, source, sum(sources), source_unit),
        ("W", len(delays), output, written, unit),
    ):
        if count != size:
            raise DataError(
                f"{actions.name} has {count:,} {letter} but {text.name} has {size:,} {name}s; "
                "give the text as the system saw it, split in the same way"
            )
    lines = resegment(output, reference, unit).lines
    scores = stream_latency(delays, sources, [len(units(line, unit)) for line in lines], scale)
    qualities, signatures = quality(lines, reference.lines, unit, language)
    details: dict[str, object] = {"unit": unit, "source_unit": source_unit, "length": "output", "scale": scale}
    details |= {"lines": len(lines), "empty": lines.count(""), "signatures": signatures}
    return Point(output.name, None, None, qualities | scores, details)


def stream_latency(delays: Sequence[int], sources: Sequence[int], outputs: Sequence[int], scale: float = 1) -> Latency:
    """AP, AL and DAL from delays over the whole talk and the two lengths of each sentence.

    DAL carries its backlog from one sentence to the next; a `scale` below 1 lets it shrink.
    """
    sentences: list[Latency] = []
    read, written, earliest = 0, 0, -math.inf
    for source, output in zip(sources, outputs, strict=True):
        if source and output:
            local, gap = [delay - read for delay in delays[written : written + output]], source / output
            spaced = latency.spaced_out(local, scale * gap, earliest - read)
            earliest = read + spaced[-1] + scale * gap
            sentences.append(
                {
                    "ap": latency.average_proportion(local, source, output),
                    "al": latency.average_lagging(local, source, output),
                    "dal": latency.mean_lag(spaced, gap),
                }
            )
        read, written = read + source, written + output
    return latency.means(sentences)


def _delays(actions: Named) -> tuple[list[int], int]:
    """The delay of each write, and the number of reads."""
    delays, read = [], 0
    for number, line in enumerate(actions.lines, 1):
        for action in units(line, "char"):
            if action in "Rr":
                read += 1
            elif action in "Ww":
                delays.append(read)
            else:
                raise DataError(
                    f"{actions.name}, line {number}: {action!r} is not an action; write R to read, W to write"
                )
    return delays, read
