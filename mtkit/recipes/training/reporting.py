"""What a training job reports: progress while it runs, and the report at its end."""

from dataclasses import asdict
from typing import Any

import msgspec

from mtkit.models.config import FIXED
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import Manifest, Provenance, TrainResult
from mtkit.recipes.job import OnProgress
from mtkit.recipes.training import auto, directions
from mtkit.recipes.training.history import MetricsLog, metric_name
from mtkit.streams import Report
from mtkit.training.job import Job, OnEvent, Progress


def event_handler(job: Job, history: MetricsLog, on_progress: OnProgress) -> OnEvent:
    """It logs each of the backend's events, and passes on the share of the budget that is spent."""
    budget, metric = job.budget, metric_name(job.folder)

    def handle(progress: Progress) -> None:
        history.add(progress)
        by_steps = progress.step / budget.steps if budget.steps else 0.0
        by_time = progress.seconds / budget.seconds if budget.seconds else 0.0
        status = [f"step {progress.step:,}"]
        if progress.loss is not None:
            status.append(f"loss {progress.loss:.2f}")
        if scored := next((entry for entry in reversed(history.entries) if entry.dev_score is not None), None):
            status.append(f"dev {metric} {scored.dev_score:.1f}")
        on_progress(min(1.0, max(by_steps, by_time)), ", ".join(status))

    return handle


def count_too_long(report: Report, folder: ModelFolder) -> None:
    kept = folder.manifest.provenance.pairs or 0
    report.dropped["too-long"] += report.written - kept
    report.written = kept


def reported_settings(manifest: Manifest) -> dict[str, Any]:
    """mtkit's architecture settings are left out for a pretrained model, as they do not describe it."""
    hidden = FIXED if manifest.pretrained else ()
    return {
        name: value for name, value in asdict(manifest.config).items() if name not in hidden
    } | manifest.backend_config


def summarize(report: Report, folder: ModelFolder, history: MetricsLog) -> Report:
    manifest, result = folder.manifest, folder.manifest.result or TrainResult()
    count_too_long(report, folder)
    last = history.entries[-1] if history.entries else Progress(0, 0.0)
    report.settings |= reported_settings(manifest)
    report.details |= {"model": str(folder.path), "steps": last.step, "seconds": last.seconds}
    report.details |= {"dev_score": result.dev_score, "device": result.device}
    score = "not validated" if result.dev_score is None else f"dev {metric_name(folder)} {result.dev_score:.1f}"
    if result.dev_lines and result.dev_lines < report.details.get("dev_pairs", 0):
        score += f" on a sample of {result.dev_lines:,} pairs, to leave the time for training"
    steps = "1 step" if last.step == 1 else f"{last.step:,} steps"
    report.notes.append(f"{folder.path}: {steps} in {last.seconds / 60:.1f} minutes on {result.device}; {score}")
    auto.describe_choice(report, folder)
    _add_provenance(report, manifest.provenance)
    if result.sampled_pairs:
        report.details["sampled"] = result.sampled_pairs
        report.notes.append(
            f"there was time for only {result.sampled_pairs:,} of the pairs; rerun with a larger --minutes and a new -o"
        )
    if 10 * report.dropped["too-long"] > report.written:
        report.notes.append(
            f"many pairs have over {manifest.config.max_length} subwords a side, and were left out; split "
            "them into sentences with `segment` and `align`, or raise max_length"
        )
    if result.stopped_early:
        report.notes.append(
            f"stopped early, after {manifest.config.patience} validations with no gain; "
            "--set patience=0 turns early stopping off"
        )
    return report


def _add_provenance(report: Report, provenance: Provenance) -> None:
    values = msgspec.to_builtins(provenance)
    report.details |= {name: values[name] for name in ("coverage", "lineage", "directions", "commit") if name in values}
    if coverage := provenance.coverage:
        report.notes.append(
            f"the vectors cover {coverage.types:.1%} of the subwords, and {coverage.tokens:.1%} of the text"
        )
    if provenance.lineage and (rows_kept := provenance.lineage[-1].rows_kept) < 1:
        ancestors = ", then ".join("+".join(ancestor.directions) for ancestor in provenance.lineage)
        report.notes.append(f"transferred from {ancestors}; {rows_kept:.0%} of the subwords kept their embeddings")
    report.notes += directions.table(provenance.directions)
