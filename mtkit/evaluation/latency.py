"""How far a translation lags behind its source, by SimulEval's definitions.

A delay is how much of the source had been read when a unit of the output was written.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean
from typing import Literal

METRICS = ("ap", "al", "laal", "dal", "atd")
SPEECH_TOKEN = 300  # milliseconds that ATD takes for a spoken word

Unit = Literal["word", "char"]
Delays = Sequence[float]
Latency = dict[str, float | None]


@dataclass(frozen=True)
class Instance:
    """One sentence and its translation, with a delay for each unit of the prediction."""

    source: str
    source_length: float
    reference: str | None
    prediction: str
    delays: Delays
    elapsed: Delays = ()  # for speech: the delays with computing time added


def units(text: str, unit: Unit) -> list[str]:
    """The words of a text, or its characters without the spaces."""
    return text.split() if unit == "word" else list("".join(text.split()))


def average_proportion(delays: Delays, source: float, target: int) -> float:
    return sum(delays) / (source * target)


def average_lagging(delays: Delays, source: float, target: int) -> float:
    """The mean lag behind an ideal policy, up to the first unit that saw the whole source."""
    count = next((index + 1 for index, delay in enumerate(delays) if delay >= source), len(delays))
    return mean_lag(delays[:count], source / target)


def spaced_out(delays: Delays, gap: float, earliest: float = -math.inf) -> list[float]:
    """The delays if each unit took `gap` to write, as DAL assumes."""
    spaced = []
    for delay in delays:
        spaced.append(max(delay, earliest))
        earliest = spaced[-1] + gap
    return spaced


def mean_lag(delays: Delays, gap: float) -> float:
    """How far the units lag behind an ideal policy that starts at 0 and takes `gap` for each."""
    return sum(delays) / len(delays) - (len(delays) - 1) / 2 * gap


def average_token_delay(delays: Delays, speech: bool = False) -> float:
    """The mean time from a source token's end to that of its counterpart. Each unit of text takes one time step."""
    token = SPEECH_TOKEN if speech else 1
    step = 0 if speech else 1
    total = time = last_delay = 0.0
    ends: list[float] = [0]  # of the source tokens
    written = 0
    for delay, chunk in groupby(delays):
        surplus = max(0, written - (len(ends) - 1))
        ends += [min(delay, last_delay + token * (n + 1)) for n in range(math.ceil((delay - last_delay) / token))]
        last_delay = delay
        for _ in chunk:
            written += 1
            time = max(delay, time) + step
            total += time - ends[min(written - surplus, len(ends) - 1)]
    return total / written


def sentence_latency(delays: Delays, source: float, reference: int | None = None, speech: bool = False) -> Latency:
    """AP, AL and LAAL measure against the reference's length, or else the output's."""
    target = reference or len(delays)
    gap = source / len(delays)
    return {
        "ap": average_proportion(delays, source, target),
        "al": average_lagging(delays, source, target),
        "laal": average_lagging(delays, source, max(target, len(delays))),
        "dal": mean_lag(spaced_out(delays, gap), gap),
        "atd": average_token_delay(delays, speech),
    }


def corpus_latency(
    instances: Iterable[Instance], unit: Unit = "word", *, by_reference: bool = True, speech: bool = False
) -> Latency:
    """Plain means over the sentences that have any output."""

    def length(reference: str | None) -> int | None:
        if reference is None or not by_reference:
            return None
        # SimulEval counts a double space as a word more, and a space as a character.
        return len(reference.split(" ") if unit == "word" else reference.strip())

    timed = (one for one in instances if one.delays)
    return means([sentence_latency(one.delays, one.source_length, length(one.reference), speech) for one in timed])


def means(sentences: Sequence[Latency]) -> Latency:
    """Each metric's mean, or None where no sentence has it."""
    columns = {name: [value for one in sentences if (value := one.get(name)) is not None] for name in METRICS}
    return {name: fmean(values) if values else None for name, values in columns.items()}
