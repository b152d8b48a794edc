"""Simulate simultaneous translation of a test set, under several policies at once."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from mtkit.errors import DataError
from mtkit.evaluation.curves import Point, score_instances
from mtkit.evaluation.latency import Instance, Unit, units
from mtkit.evaluation.pairs import ReferencePair
from mtkit.evaluation.policies import Policy, WaitK
from mtkit.evaluation.resegment import unit_ends
from mtkit.models.tokenizer import SOURCE
from mtkit.simultaneous.model import Context, SimultaneousModel
from mtkit.simultaneous.streams import SourcePrefix, Stream, StreamBatch, warm_up


def evaluate(
    model: SimultaneousModel,
    pairs: Sequence[ReferencePair],
    policies: Sequence[Policy],
    *,
    unit: Unit | None = None,
    by_reference: bool = True,
    progress: Callable[[float], None] = lambda share: None,
) -> list[Point]:
    """A point for each policy, with its outputs and delays in `instances`."""
    sources = [pair.source for pair in pairs]
    for number, pieces in enumerate(model.tokenizer.pieces(sources, SOURCE), 1):
        if len(pieces) > model.max_source_length:
            raise DataError(
                f"line {number} has {len(pieces):,} subwords, and {model.name} takes {model.max_source_length}; "
                "put one sentence on each line, or run a whole talk through `mtkit translate --live`"
            )
    warm_up(model)
    ends = [unit_ends(source, model.source_unit) for source in sources]
    outputs: list[dict[int, Instance]] = [{} for _ in policies]
    seconds, unit = [0.0] * len(policies), unit or model.word_boundaries.unit
    for line, streams in _simulate(model, pairs, ends, policies, progress):
        for column, stream in enumerate(streams):
            output = _output(stream, model.word_boundaries.unit, unit)
            outputs[column][line] = Instance(sources[line], len(ends[line]), pairs[line].reference, *output)
            seconds[column] += stream.seconds
    points = []
    for policy, found, spent in zip(policies, outputs, seconds, strict=True):
        instances = [found[line] for line in range(len(pairs))]
        point = score_instances(
            model.name, instances, unit, model.source_unit, by_reference=by_reference, language=model.languages[1]
        )
        point.policy, point.k = policy.name, policy.k
        point.details["ms_per_word"] = 1000 * spent / max(1, sum(len(one.delays) for one in instances))
        if isinstance(policy, WaitK):
            point.details["gamma"] = policy.gamma
        points.append(point)
    return points


def _output(stream: Stream, written: Unit, counted: Unit) -> tuple[str, list[int]]:
    """The text, and the delay of each counted unit: that of its last character."""
    text = " ".join(stream.state.written) if written == "word" else "".join(word.text for word in stream.words)
    by_character = [delay for unit, delay in zip(stream.state.written, stream.delays, strict=True) for _ in unit]
    return text, [by_character[end - 1] for end in accumulate(map(len, units(text, counted)))]


def _simulate(
    model: SimultaneousModel,
    pairs: Sequence[ReferencePair],
    ends: list[list[int]],
    policies: Sequence[Policy],
    progress: Callable[[float], None],
) -> Iterator[tuple[int, list[Stream]]]:
    """Each line's finished streams. All the sentences of a batch are read in lockstep."""
    contexts: dict[int, list[Context]] = {}  # by the line that they lead up to
    batch_size = max(1, model.engine.max_streams // len(policies))
    read, total = 0, sum(map(len, ends))
    for group in _line_groups(pairs, model.history > 0):
        group.sort(key=lambda line: len(ends[line]))
        for lines in (group[start : start + batch_size] for start in range(0, len(group), batch_size)):
            before = [contexts.pop(line, []) or [Context(model) for _ in policies] for line in lines]
            batch = StreamBatch(model, policies, [[context.history for context in row] for row in before])
            for count in range(1, len(ends[lines[-1]]) + 1):
                prefixes = [
                    SourcePrefix(row, pairs[line].source[: ends[line][count - 1]], count == len(ends[line]))
                    for row, line in enumerate(lines)
                    if count <= len(ends[line])
                ]
                batch.read(prefixes)
                progress((read := read + len(prefixes)) / total)
            for line, streams, row in zip(lines, batch.streams, before, strict=True):
                if model.history and _document_continues(pairs, line):
                    for stream, context in zip(streams, row, strict=True):
                        context.add(pairs[line].source, stream.source, tuple(stream.pieces))
                    contexts[line + 1] = row
                yield line, streams


def _document_continues(pairs: Sequence[ReferencePair], line: int) -> bool:
    return line + 1 < len(pairs) and "" != pairs[line].document == pairs[line + 1].document


def _line_groups(pairs: Sequence[ReferencePair], with_history: bool) -> list[list[int]]:
    """Groups of lines that can be batched: with a history, the first of every document, then the second, and so on."""
    groups: dict[int, list[int]] = {}
    position = 0
    for line in range(len(pairs)):
        groups.setdefault(position, []).append(line)
        position = position + 1 if with_history and _document_continues(pairs, line) else 0
    return list(groups.values())
