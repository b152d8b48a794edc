"""`distill`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtkit.api.corpus import Data, as_source
from mtkit.api.feedback import OnProgress, log_report
from mtkit.api.training import TrainingResult, torch_state_restored
from mtkit.arguments import type_checked
from mtkit.inference.remote_options import remote_options
from mtkit.models.config import read_settings
from mtkit.recipes import distillation
from mtkit.recipes.distillation import StudentVerdict
from mtkit.recipes.job import no_progress
from mtkit.streams.files import FilePath


@dataclass(frozen=True)
class DistillationResult(TrainingResult):
    verdict: StudentVerdict  # the student compared with its teacher


@type_checked
def distill(
    teacher: FilePath,
    text: Data,
    *,
    output: FilePath,
    dev: Data | None = None,
    source: str | None = None,
    target: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    config: FilePath | None = None,
    seed: int = 1,
    base_url: str | None = None,
    prompt: FilePath | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    comet: FilePath | None = None,
    on_progress: OnProgress | None = None,
) -> DistillationResult:
    """Train a small, fast model on the teacher's translations of `text`. The same call resumes it.

    The options are those of `mtkit distill`.
    """
    lines = as_source(text, "text")
    lines.source_only = True
    asked = distillation.Distillation(
        os.fspath(teacher),
        lines,
        Path(output),
        dev=None if dev is None else as_source(dev, "dev"),
        languages=(source, target),
        preset=preset,
        settings=read_settings(Path(config) if config else None) | dict(settings or {}),
        minutes=minutes,
        steps=steps,
        seed=seed,
        remote=remote_options([teacher], base_url, prompt, concurrency, timeout),
        comet=None if comet is None else os.fspath(comet),
    )
    with torch_state_restored():
        report, verdict = distillation.distill(asked, on_progress or no_progress)
    return DistillationResult(Path(output), report.details["dev_score"], log_report(report), verdict)
