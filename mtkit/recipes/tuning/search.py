"""Hyperparameter search. Short trials find a challenger, which replaces the baseline only if it wins a longer final.

The best of many noisy scores is mostly luck, and what suits a short run may not suit a long one. The final, with a
new seed and five times the length, guards against both.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from mtkit.errors import UsageError, require
from mtkit.evaluation import significance
from mtkit.evaluation.metrics import Bleu, Chrf
from mtkit.models.config import METRIC_NAMES
from mtkit.recipes.job import OnProgress, ResumableJob, no_progress, require_same_job
from mtkit.recipes.training import Request, data, versions
from mtkit.recipes.training.planning import job_identity
from mtkit.recipes.tuning.proposals import Proposer, default_space
from mtkit.recipes.tuning.space import Space
from mtkit.recipes.tuning.study import CONFIG, TABLE, WORK, StudyState, check_folder, write_config
from mtkit.recipes.tuning.trial import Length, Trial, TrialRunner, TrialSpec
from mtkit.streams import Report, ordered_map
from mtkit.streams.parallel import Pool
from mtkit.streams.shipping import ShippedFiles

DEFAULT_MINUTES = 30.0
FINAL_LENGTH = 5  # as a number of trials
MIN_CONFIDENCE = 0.95  # the share of bootstrap resamples of the dev set that a challenger must win
MIN_TRIAL_MINUTES = 0.5  # by default; a shorter trial is mostly preparation
FINAL_OVERHEAD = 1.08  # a final also translates the dev set
MIN_USEFUL_SCORE = {"BLEU": 2, "chrF": 15}  # below this, differences between trials are noise


def tune(
    request: Request,
    space: Space | None = None,
    *,
    trials: int | None = None,
    trial_minutes: float | None = None,
    cluster: Pool | None = None,
    on_progress: OnProgress = no_progress,
) -> Report:
    """Start or resume a search in `request.output`. Its `minutes` are for the whole, and its `steps` for each trial."""
    started = time.monotonic()
    minutes = request.minutes
    if not minutes and not trials:
        minutes = DEFAULT_MINUTES
    length = _trial_length(request, minutes, trial_minutes)
    require("optuna", "tune")
    backend = request.checked_backend()
    backend.check(request.python)
    if space:
        space.check(backend)
    check_folder(request.output)
    with ResumableJob.open(request.output, started) as job:
        state = StudyState.load(job.path)
        request = versions.as_begun(request, state.job if state else None)
        text = data.read(request, job.scratch, lambda status: on_progress(0, status))
        report = text.report
        identity = job_identity(request, text, None) | {"space": space and space.choices}
        identity |= {"trial_steps": request.steps, "trial_minutes": trial_minutes}
        without_files = replace(request, source=None, dev=None, check_columns=False)
        runner = TrialRunner(without_files, ShippedFiles(text.parts[0].file), text.dev)
        if state:
            require_same_job(job.path, state.job, identity, kind="search")
            job.earlier_seconds = state.seconds
            report.notes.append(f"resumed after {len(state.trials)} trials and {state.seconds / 60:.1f} minutes")
        else:
            space, left_out = (space, []) if space else default_space(runner, length)
            if left_out:
                report.notes.append(f"too large for these trials or pairs, and left out: {' '.join(left_out)}")
            metric = METRIC_NAMES[runner.settings({}, length).metric]
            state = StudyState(job=identity, length=length, space=dict(space.choices), metric=metric)
        search = _Search(
            job=job,
            runner=runner,
            state=state,
            max_seconds=60 * (minutes or math.inf),
            max_trials=trials,
            cluster=cluster,
            on_progress=on_progress,
        )
        search.run_trials()
        remarks = search.choose_winner()
        with suppress(OSError):  # there is none, or it is not empty
            (job.path / WORK).rmdir()
    report.settings |= {"minutes": minutes, "trial": asdict(state.length), "space": state.space}
    report.details |= state.verdict | {"trials": [asdict(trial) for trial in state.ranked()]}
    report.notes += [*state.table(10), *remarks]
    options = f"--backend {request.backend} --config {request.output / CONFIG}"
    report.notes.append(f"all trials: {request.output / TABLE}; train with {options}")
    return report


def _trial_length(request: Request, minutes: float | None, trial_minutes: float | None) -> Length:
    if request.corpora or request.parent or request.plan or request.bidirectional or not request.source:
        raise UsageError("a search trains from scratch on one corpus in one direction; join the pairs with cat")
    if request.steps and trial_minutes is not None:
        raise UsageError("--trial-steps and --trial-minutes each set a trial's length; drop one")
    if request.steps:
        return Length(None, request.steps)
    if trial_minutes is None:
        trial_minutes = max(MIN_TRIAL_MINUTES, (minutes or DEFAULT_MINUTES) / 30)
    if not 0 < trial_minutes < math.inf:
        raise UsageError(f"--trial-minutes must be a number above 0, not {trial_minutes}")
    needed = (3 + 2 * FINAL_LENGTH * FINAL_OVERHEAD) * trial_minutes  # three trials, and a final between two
    if minutes and minutes < needed:
        raise UsageError(
            f"trials of {trial_minutes:g} minutes and their final need at least {math.ceil(needed)} minutes; "
            "raise --minutes, or lower --trial-minutes"
        )
    return Length(trial_minutes, None)


@dataclass
class _Search:
    job: ResumableJob
    runner: TrialRunner
    state: StudyState
    max_seconds: float
    max_trials: int | None
    cluster: Pool | None
    on_progress: OnProgress

    def run_trials(self) -> None:
        """Until the space or the trials are used up, or the remaining time is needed for the final."""
        state = self.state
        proposer = Proposer(Space(state.space), self.runner, state.length)
        while not state.trials or self._seconds_left() > self._trial_seconds() + self._final_seconds():
            specs: list[TrialSpec] = []
            curves = [trial.curve for trial in state.trials if trial.state == "complete"]
            end = len(state.trials) + self._workers
            for number in range(len(state.trials), min(end, self.max_trials or end)):
                changes = proposer.propose(number, state.trials, [spec.changes for spec in specs])
                if changes is None:
                    break
                specs.append(TrialSpec(number, changes, state.length, finished_curves=curves))
            if not specs:
                return
            self._run(specs, state.trials)

    def choose_winner(self) -> list[str]:
        """Run the final and write the config. Return the remarks that explain the choice."""
        state = self.state
        baseline, best = state.trials[0], state.ranked()[0]
        state.finals = [final for final in state.finals if final.number in (0, best.number)]
        state.verdict = {"winner": 0, "challenger": best.number or None, "confidence": None}
        finished = {final.number for final in state.finals}
        specs = [
            TrialSpec(trial.number, trial.changes, self._final_length(), final=True)
            for trial in (baseline, best)
            if trial.number not in finished
        ]
        if best is baseline:
            remark = f"the baseline stays: none of {len(state.trials) - 1} other trials beat it"
        elif specs and self._seconds_left() < self._final_seconds(len(specs)) / FINAL_OVERHEAD:
            remark = "the baseline stays: no time was left for a final; rerun with a larger --minutes"
        else:
            self._run(specs, state.finals)
            remark = self._compare(*sorted(state.finals, key=lambda final: final.number))
        remarks = [remark]
        if (best.score or 0) < MIN_USEFUL_SCORE[state.metric]:
            remarks.append("all scores are too low to compare settings; use longer trials or a smaller preset")
        winner = next((final for final in state.finals if final.number == state.verdict["winner"]), baseline)
        state.verdict["config"] = winner.config
        state.save(self.job.path)
        write_config(self.job.path, winner, [*remarks, "Other settings are fitted to the pairs and the budget."])
        return remarks

    def _compare(self, baseline: Trial, challenger: Trial) -> str:
        """Decide the final by a paired bootstrap, and describe the result."""
        if challenger.score is None:
            return f"the baseline stays: trial {challenger.number} failed in the final ({challenger.problem})"
        metric = Bleu(self.runner.request.languages[1]) if self.state.metric == "BLEU" else Chrf()
        references = [target for _, target in self.runner.dev]
        rows = metric.statistics([baseline.translations, challenger.translations], [references])
        baseline.score, challenger.score = (metric.corpus_score(system).score for system in rows)
        resampled = significance.bootstrap(metric, rows, 1000, significance.SEED)
        confidence = float((resampled[1] > resampled[0]).mean())
        beaten = confidence >= MIN_CONFIDENCE
        self.state.verdict |= {"confidence": confidence, "winner": challenger.number if beaten else 0}
        length = self._final_length()
        each = f"{length.steps:,} steps" if length.steps else f"{length.minutes:g} minutes"
        return (
            f"the baseline {'is beaten' if beaten else 'stays'}: in a final of {each} each, trial {challenger.number} "
            f"scored {challenger.score:.2f} against {baseline.score:.2f}, and won {confidence:.0%} of the resamples "
            f"of the dev set, where {MIN_CONFIDENCE:.0%} are needed"
        )

    def _run(self, specs: Sequence[TrialSpec], results: list[Trial]) -> None:
        # A number of steps does not limit the time, so such trials also get the time limit of the search.
        if self.state.length.steps and self.max_seconds < math.inf:
            minutes = max(self._seconds_left(), 1) / 60 / math.ceil(max(len(specs), 1) / self._workers)
            specs = [replace(spec, length=Length(minutes, spec.length.steps)) for spec in specs]
        self.runner.on_progress = None if self.cluster else self._show_progress
        for spec, trial in ordered_map(self.runner, specs, self.cluster or 1):
            results.append(trial)
            self.state.seconds = self.job.elapsed()
            self.state.save(self.job.path)
            self._show_progress(spec, trial.state)

    def _show_progress(self, spec: TrialSpec, status: str) -> None:
        done = len(self.state.trials) + FINAL_LENGTH * len(self.state.finals)
        by_trials = done / ((self.max_trials or math.inf) + 2 * FINAL_LENGTH)
        by_time = self.job.elapsed() / self.max_seconds
        name = "final of trial" if spec.final else "trial"
        self.on_progress(min(1.0, max(by_trials, by_time)), f"{name} {spec.number}: {status}")

    @property
    def _workers(self) -> int:
        return self.cluster.size if self.cluster else 1

    def _seconds_left(self) -> float:
        return self.max_seconds - self.job.elapsed()

    def _trial_seconds(self) -> float:
        if minutes := self.state.length.minutes:
            return 60 * minutes
        return max(self.state.trials[0].seconds, self.state.ranked()[0].seconds)

    def _final_length(self) -> Length:
        length = self.state.length
        return Length(length.minutes and FINAL_LENGTH * length.minutes, length.steps and FINAL_LENGTH * length.steps)

    def _final_seconds(self, runs: int = 2) -> float:
        return math.ceil(runs / self._workers) * FINAL_LENGTH * FINAL_OVERHEAD * self._trial_seconds()
