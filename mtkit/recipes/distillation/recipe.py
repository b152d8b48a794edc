"""The whole job: the teacher translates, the student trains on the result, and the two are compared."""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from mtkit.errors import DataError, MtkitError, UsageError
from mtkit.external.comet.model import CometModel
from mtkit.filters import junk
from mtkit.filters.check import Check
from mtkit.filters.measure import Measures
from mtkit.inference.options import SearchOptions
from mtkit.inference.remote_options import RemoteOptions
from mtkit.inference.translator import Translator
from mtkit.models.config import LOCAL, Settings
from mtkit.models.folder import ModelFolder
from mtkit.models.loading import choose_direction, open_for_translation
from mtkit.models.manifest import JobRecord, Manifest
from mtkit.recipes.backtranslation.step import MIN_COPY_WORDS
from mtkit.recipes.comparison import open_comet
from mtkit.recipes.distillation import budget
from mtkit.recipes.distillation.recombination import recombined
from mtkit.recipes.distillation.sources import SourceText, open_pairs, read_sources
from mtkit.recipes.distillation.student import check_student_settings, compress, student_settings
from mtkit.recipes.distillation.teacher import Teacher
from mtkit.recipes.distillation.verdict import (
    Cost,
    StudentVerdict,
    TeacherOnDev,
    TrainingText,
    compare_with_teacher,
    megabytes_to_translate,
)
from mtkit.recipes.job import OnProgress, ResumableJob, earlier_model, no_progress, require_same_job, stored_model
from mtkit.recipes.training import Part, Request, train
from mtkit.recipes.training.data import Pair, file_hash
from mtkit.recipes.training.history import MetricsLog
from mtkit.recipes.training.reporting import reported_settings
from mtkit.streams import Block, Outcome, Report, Source, run
from mtkit.streams.files import try_remove
from mtkit.streams.report import ranked
from mtkit.training.job import decoding_options

STUDENT_BACKEND = "native"
RECOMBINATION_ROUNDS = 3
MAX_RECOMBINED_BYTES = 10_000_000  # of the input's sources; a larger text has enough variety of its own
TEACHER_PROGRESS = 0.4  # of the progress bar, if there is no time limit to measure it by


@dataclass
class Distillation:
    teacher: str  # anything that Translator opens
    source: Source  # text in the source language, or pairs
    output: Path
    dev: Source | None = None
    languages: tuple[str | None, str | None] = (None, None)  # for a teacher with several
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    minutes: float | None = None
    steps: int | None = None
    seed: int = 1
    remote: RemoteOptions | None = None  # for a teacher on a server
    comet: str | None = None  # a COMET model for the verdict


def distill(asked: Distillation, on_progress: OnProgress = no_progress) -> tuple[Report, StudentVerdict]:
    """Make the student, or resume that job. The verdict is also saved in the student's folder."""
    comet = open_comet(asked.comet)
    started = time.monotonic()
    stored_model(asked.output)  # refuses a folder that holds something else
    translator, request = _open(asked)
    with ResumableJob.open(request.output, started) as job:
        text = read_sources(
            asked.source,
            asked.dev,
            request.languages,
            max_words=request.max_length,
            seed=request.seed,
            scratch=job.scratch,
            progress=partial(on_progress, 0),
        )
        identity = _teacher_identity(request, translator, text)
        record = JobRecord(recipe="distill", identity=identity)
        new = Manifest(trained_by=request.backend, languages=tuple(request.languages), job=record)
        folder = earlier_model(request.output, identity) or ModelFolder(request.output, new)
        # Until the job is finished, the student's settings and the budget may change, and no translation is lost.
        identity = identity | _student_identity(request) | {"budget": [request.steps, request.minutes]}
        if folder.manifest.finished:
            require_same_job(folder.path, folder.manifest.job.identity, identity)
            folder.verify(folder.preprocessing, *(folder.path / one.path for one in folder.manifest.artifacts.values()))
            text.report.notes.append(f"{folder.path} is already trained")
            if comet:
                text.report.notes.append("its comparison is the stored one; for another, use `mtkit score --comet`")
        else:
            if job.earlier_seconds:
                text.report.notes.append(f"resumed after {job.earlier_seconds / 60:.1f} minutes")
            folder.save()
            job.save()
            stages = _Stages(request, job, text, translator, on_progress)
            del translator  # so that the stages can free its memory before training
            try:
                folder = stages.run(identity, comet)
            except MtkitError:
                if not job.state.stages and not any(job.work.glob(".*.journal")):
                    job.abandon(folder)
                raise
        try_remove(job.work)
    verdict = StudentVerdict.load(folder)
    return _summarize(text.report, folder, verdict), verdict


def _open(asked: Distillation) -> tuple[Translator, Request]:
    """The teacher, and the student's training request without its data. Both are checked before any work."""
    folder = choose_direction(open_for_translation(asked.teacher), *asked.languages, need_source=True)
    if "und" in folder.manifest.languages:
        raise UsageError(f"{asked.teacher} does not name its languages; add --from and --to")
    request = Request(
        languages=folder.manifest.languages,
        source=None,
        output=asked.output,
        backend=STUDENT_BACKEND,
        preset=asked.preset,
        settings=asked.settings,
        minutes=asked.minutes,
        steps=asked.steps,
        seed=asked.seed,
        check_columns=False,
    )
    check_student_settings(request.preset, request.settings)
    request.checked_backend().check(None)
    options = decoding_options(Settings(**request.settings))
    if asked.remote:  # the device is then the student's alone
        options = replace(options, device="auto", remote=asked.remote)
    translator = Translator(folder, asked.languages[0], asked.languages[1], options)
    is_folder = Path(asked.teacher).is_dir()
    translator.name = Path(asked.teacher).resolve().name if is_folder else asked.teacher
    return translator, request


def _teacher_identity(request: Request, teacher: Translator, text: SourceText) -> dict[str, Any]:
    """What the teacher's translations depend on."""
    return {
        "teacher": teacher.fingerprint(),
        "languages": list(request.languages),
        "seed": request.seed,
        "data": {"input": file_hash(text.file), "dev": _hash(text.dev)},
    }


def _student_identity(request: Request) -> dict[str, Any]:
    settings = {name: value for name, value in sorted(request.settings.items()) if name not in LOCAL}
    return {"preset": request.preset, "settings": settings}


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


class _TeacherCheck(Check):
    """The rules of `check`, and one more: the teacher must not have copied the source."""

    def work(self, block: Block, outcome: Outcome) -> None:
        super().work(block, outcome)
        outcome.drop([cell // 2 for cell in junk.copies(Measures(block), MIN_COPY_WORDS)], "copy")


class _Stages:
    def __init__(
        self, request: Request, job: ResumableJob, text: SourceText, translator: Translator, on_progress: OnProgress
    ) -> None:
        self.request = request
        self.job = job
        self.text = text
        self.on_progress = on_progress
        self.teacher_name = translator.name
        self.teacher = Teacher(translator, job, self._teacher_progress)

    def run(self, identity: dict[str, Any], comet: CometModel | None) -> ModelFolder:
        on_dev = self._translate_dev()
        training_text, files = self._translate_input(on_dev)
        del self.teacher
        manifest = self.job.promote(self._train(files, on_dev))
        manifest.checksums = {}  # saving the finished folder records the new ones
        folder = ModelFolder(self.request.output, manifest)
        compress(folder)
        self.on_progress(1, "comparing with the teacher")
        options = replace(decoding_options(Settings(**self.request.settings)), threads=on_dev.timing.threads)
        references = [target for _, target in self.text.dev[: len(on_dev.sources)]]
        verdict = compare_with_teacher(
            Translator(folder, options=options),
            on_dev,
            references if self.text.has_dev_references else None,
            len(self.text.dev),
            training_text,
            comet,
        )
        verdict.save(folder)
        manifest.beam = verdict.student.beam
        manifest.job.recipe, manifest.job.identity = "distill", identity
        manifest.provenance.teacher = self.teacher_name
        manifest.provenance.seconds = self.job.elapsed()
        folder.save()
        return folder

    def _translate_dev(self) -> TeacherOnDev:
        """This comes first, as it also measures the teacher's speed."""
        translator, seconds = self.teacher.translator, self.request.seconds
        translator.check(SearchOptions())
        until = self.job.decide("dev", seconds and self.job.elapsed() + budget.DEV_SHARE * seconds)
        without_references = [(source, "") for source, _ in self.text.dev]
        beam = 1 if translator.is_remote else translator.default_beam
        timing = self.teacher.translate("dev", without_references, beam, until)
        sources, translations = zip(*open_pairs(self.teacher.file("dev")).records(), strict=True)
        size = None if translator.is_remote else megabytes_to_translate(translator.folder)
        return TeacherOnDev(sources, translations, timing, Cost(beam, timing.timed_lines / timing.seconds, size))

    def _translate_input(self, on_dev: TeacherOnDev) -> tuple[TrainingText, list[Path]]:
        """What there is to train on, and its files."""
        plan = self._plan(on_dev)
        beam = self.job.decide("beam", plan.beam)
        translated = self.teacher.translate("input", open_pairs(self.text.file).records(), beam, plan.input_until)
        file, dropped = self._checked("input")
        if sum(dropped.values()) == translated.lines:
            reasons = ", ".join(f"{reason} {count:,}" for reason, count in dropped.items())
            raise DataError(
                f"none of the teacher's {translated.lines:,} translations is usable ({reasons}); "
                "look at its output with `mtkit translate`, and check --from and --to"
            )
        files, extra_pairs = [file], 0
        is_small = translated.lines == self.text.lines and self.text.source_bytes <= MAX_RECOMBINED_BYTES
        is_free = not self.teacher.translator.is_remote  # a server may charge for each line
        if self.job.decide("recombine", is_small and is_free and plan.has_time_to_recombine(self.job.elapsed())):
            sources = [source for source, _ in open_pairs(self.text.file).records()]
            records = ((source, "") for source in recombined(sources, RECOMBINATION_ROUNDS, self.request.seed))
            extra = self.teacher.translate("recombined", records, beam, plan.recombined_until)
            file, extra_dropped = self._checked("recombined")
            if extra_pairs := extra.lines - sum(extra_dropped.values()):
                files.append(file)
        return TrainingText(beam, translated.lines, dropped, extra_pairs), files

    def _plan(self, on_dev: TeacherOnDev) -> budget.TeacherPlan:
        if not self.request.seconds:
            return budget.plan_without_time_limit(self.request.steps, self.text.source_bytes, on_dev.cost.beam)
        return budget.plan_teacher(
            seconds=self.request.seconds,
            elapsed=self.job.decide("input began", self.job.elapsed()),
            source_bytes=self.text.source_bytes,
            bytes_per_second=on_dev.timing.bytes_per_second,
            beam=on_dev.cost.beam,
            threads=on_dev.timing.threads,
        )

    def _checked(self, name: str) -> tuple[Path, dict[str, int]]:
        """A file of the usable translations, and the counts of the others by reason."""
        file = self.job.work / f"{name}-checked.tsv"

        def check() -> dict[str, int]:
            return ranked(run(_TeacherCheck(), open_pairs(self.teacher.file(name)), file).dropped)

        return file, self.job.stage(f"{name} checked", dict[str, int], check)

    def _train(self, files: list[Path], on_dev: TeacherOnDev) -> Path:
        """The folder of the trained student."""
        request = self.request
        output = self.job.work / f"student-{_hash(_student_identity(request))[:12]}"
        dev: list[Pair] = self.text.dev
        if not self.text.has_dev_references:
            dev = list(zip(on_dev.sources, on_dev.translations, strict=True))
        minutes = None
        if request.seconds:
            dev_bytes = sum(len(source.encode()) for source in on_dev.sources)
            began = self.job.decide(f"{output.name} began", self.job.elapsed())
            minutes = budget.student_minutes(request.seconds, began, dev_bytes)
        pair_bytes = sum(file.stat().st_size for file in files)
        request = replace(
            request,
            corpora=[Part(open_pairs(file)) for file in files],
            dev=Source.of(dev),
            output=output,
            settings=student_settings(pair_bytes, request.preset, request.settings),
            minutes=minutes,
        )
        self.job.stage(output.name, int, lambda: train(request, self._student_progress).written)
        return output

    def _teacher_progress(self, status: str) -> None:
        self.on_progress(self._share_of_time(otherwise=0), status)

    def _student_progress(self, share: float, status: str) -> None:
        self.job.save_time()
        by_steps = TEACHER_PROGRESS + (1 - TEACHER_PROGRESS) * share
        self.on_progress(self._share_of_time(otherwise=by_steps), f"student: {status}")

    def _share_of_time(self, otherwise: float) -> float:
        return min(1.0, self.job.elapsed() / self.request.seconds) if self.request.seconds else otherwise


def _summarize(report: Report, folder: ModelFolder, verdict: StudentVerdict) -> Report:
    manifest, text = folder.manifest, verdict.text
    usable, kept = report.written, text.translated - sum(text.dropped.values())
    report.written = kept
    report.dropped += Counter(text.dropped) + Counter({"not-sampled": usable - text.translated})
    if text.translated < usable:
        report.notes.append(
            f"the teacher had time for only {text.translated:,} of {usable:,} lines, which are a random sample; "
            "rerun with a larger --minutes and a new -o to use more"
        )
    if text.teacher_beam < verdict.teacher.beam:
        report.notes.append(f"to translate more lines in its time, the teacher used a beam of {text.teacher_beam}")
    if text.recombined:
        report.notes.append(f"as the input is small, the teacher also translated {text.recombined:,} recombined lines")
    pairs, seconds = manifest.provenance.pairs or 0, manifest.provenance.seconds or 0.0
    if left_out := kept + text.recombined - pairs:
        report.notes.append(f"training left out {left_out:,} pair(s) that are too long or overlap the dev set")
    steps = max((entry.step for entry in MetricsLog(folder).entries), default=0)
    report.notes.append(f"{folder.path}: {steps:,} steps on {pairs:,} pairs; {seconds / 60:.1f} minutes in all")
    report.settings |= reported_settings(manifest) | {"teacher": manifest.provenance.teacher}
    report.details |= {"model": str(folder.path), "steps": steps, "seconds": seconds, "pairs": pairs}
    report.details |= {"dev_score": manifest.result and manifest.result.dev_score, "verdict": verdict.as_json()}
    return report
