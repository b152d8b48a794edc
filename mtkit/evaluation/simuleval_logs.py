"""SimulEval's instances.log, read and written."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mtkit.errors import DataError
from mtkit.evaluation.curves import Point, score_instances
from mtkit.evaluation.latency import SPEECH_TOKEN, Instance, Unit, corpus_latency, units
from mtkit.streams import Source
from mtkit.streams.chunks import decompressed
from mtkit.streams.files import FilePath, write_text

LOG, CONFIG = "instances.log", "config.yaml"
EOS = "</s>"  # some agents write it, and SimulEval scores it as a word
MAX_SOURCE_LENGTH = 10_000  # source words, or spoken ones


def write_log(folder: Path, instances: Sequence[Instance]) -> None:
    """A folder that `simuleval --score-only --output` rescores."""
    folder.mkdir(parents=True, exist_ok=True)
    entries = (
        {
            "index": index,
            "prediction": one.prediction,
            "delays": list(one.delays),
            "elapsed": [0] * len(one.delays),
            "prediction_length": len(one.delays),
            "reference": one.reference,
            "source": one.source,
            "source_length": one.source_length,
        }
        for index, one in enumerate(instances)
    )
    write_text(folder / LOG, "".join(json.dumps(entry) + "\n" for entry in entries))
    write_text(folder / CONFIG, "source_type: text\ntarget_type: text\n")


def log_file(path: FilePath) -> FilePath:
    return Path(path, LOG) if Path(path).is_dir() else path


def score_log(
    path: FilePath,
    *,
    unit: Unit | None = None,
    by_reference: bool = True,
    language: str | None = None,
) -> Point:
    """Score a log, or the folder that holds it, of text or speech input."""
    log = Source(log_file(path))
    (file,) = log.files
    with open(0 if file == "-" else file, "rb", closefd=file != "-") as raw, decompressed(raw, file) as lines:
        entries = {n: _entry(line, f"{log.name}, line {n}") for n, line in enumerate(lines, 1) if line.strip()}
    if not entries:
        raise DataError(f"{log.name} is empty; name the {LOG} of a finished run")
    instances = [instance for instance, _ in entries.values()]
    speech = any(spoken for _, spoken in entries.values())
    if unit is None:
        by_characters = _lines_with_wrong_delays(entries, "word") and not _lines_with_wrong_delays(entries, "char")
        unit = "char" if by_characters else "word"
    if wrong := _lines_with_wrong_delays(entries, unit):
        raise DataError(
            f"{log.name}, line {wrong[0]}: the delays are not one for each {unit} of the prediction; "
            "give the --unit that the log was made with"
        )
    source_unit = "ms" if speech else "word"
    point = score_instances(log.name, instances, unit, source_unit, by_reference=by_reference, language=language)
    if ends := sum(one.prediction.endswith(EOS) for one in instances):
        point.details["warnings"] = [f"{ends:,} prediction(s) end in {EOS}, which is scored as text, as SimulEval does"]
    if speech and all(len(one.elapsed) == len(one.delays) for one in instances):
        timed = (replace(one, delays=one.elapsed) for one in instances)
        aware = corpus_latency(timed, unit, by_reference=by_reference, speech=True)
        point.details["computation_aware"] = {name: value for name, value in aware.items() if name != "atd"}
    return point


def _lines_with_wrong_delays(entries: dict[int, tuple[Instance, bool]], unit: Unit) -> list[int]:
    return [number for number, (one, _) in entries.items() if len(one.delays) != len(units(one.prediction, unit))]


def _entry(line: bytes, location: str) -> tuple[Instance, bool]:
    """The instance, and whether its source is speech."""
    try:
        entry = json.loads(line)
        source, length, delays = entry.get("source", ""), entry["source_length"], entry["delays"]
        reference, prediction, elapsed = entry.get("reference"), entry["prediction"], entry.get("elapsed") or []
    except (ValueError, RecursionError, AttributeError, KeyError) as error:
        problem = f"no {error}" if isinstance(error, KeyError) else "not a whole JSON object"
        raise DataError(f"{location}: {problem}; name the {LOG} of a finished SimulEval run") from None
    # SimulEval describes audio in a list, and measures it in fractions of milliseconds.
    speech = isinstance(source, list) or (isinstance(length, float) and length > len(str(source)))
    limit = MAX_SOURCE_LENGTH * SPEECH_TOKEN if speech else MAX_SOURCE_LENGTH
    rule = None
    if not (isinstance(prediction, str) and isinstance(reference or "", str)):
        rule = "prediction and reference must be text"
    elif not _numbers(delays, limit) or delays != sorted(delays):
        rule = f"delays must be rising numbers from 0 to {limit:,}"
    elif speech and not _numbers(elapsed, 10 * limit):
        rule = f"elapsed must be numbers from 0 to {10 * limit:,}"
    elif not _numbers([length], limit) or (length == 0 and delays):
        rule = f"source_length must be above 0, up to {limit:,}"
    if rule:
        raise DataError(f"{location}: {rule}; correct or remove the line")
    return Instance(str(source), length, reference, prediction, delays, elapsed if speech else ()), speech


def _numbers(values: Any, limit: int) -> bool:
    return isinstance(values, list) and all(type(value) in (int, float) and 0 <= value <= limit for value in values)
