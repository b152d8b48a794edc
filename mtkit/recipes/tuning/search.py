"""Short trials of equal length find a challenger; it replaces the start only by clearly winning a longer final.

The best of many noisy scores is mostly luck, and what suits a short run may not suit a long one. The final, with a
new seed and five times the length, guards against both.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from mtkit.errors import UsageError, require
from mtkit.evaluation import significance
from mtkit.evaluation.metrics import Bleu, Chrf
from mtkit.recipes.job import OnProgress, ResumableJob, no_progress
from mtkit.recipes.training import Request, data, versions
from mtkit.recipes.training.planning import job_identity
from mtkit.recipes.tuning.proposals import Proposer, default_space
from mtkit.recipes.tuning.space import Space
from mtkit.recipes.tuning.study import CONFIG, TABLE, WORK, StudyState
from mtkit.recipes.tuning.trial import Length, Order, Trial, TrialRunner
from mtkit.streams import Report, ordered_map
from mtkit.streams.parallel import Pool
from mtkit.streams.shipping import ShippedFiles

MINUTES = 30.0
FINAL = 5  # trials long
SURE = 0.95  # the share of resamples of the dev set that a challenger must win
_SHORTEST = 0.5  # minutes; a shorter trial is mostly preparation
_SLACK = 1.08  # a final also translates the dev set


def tune(
    request: Request,
    space: Space | None = None,
    *,
    trials: int | None = None,
    trial_minutes: float | None = None,
    cluster: Pool | None = None,
    on_progress: OnProgress = no_progress,
) -> Report:
    """Search, or go on searching, in `request.output`. Its `minutes` are for the whole, its `steps` for each trial."""
    started, minutes = time.monotonic(), request.minutes or (None if trials else MINUTES)
    length = _length(request, minutes, trial_minutes)
    require("optuna", "tune")
    backend = request.checked_backend()
    backend.check(request.python)
    if space:
        space.check(backend)
    StudyState.check_folder(request.output)
    with ResumableJob.open(request.output / WORK) as run:
        state = StudyState.load(request.output)
        request = versions.as_begun(request, state.job if state else None)
        text = data.read(request, run.scratch, lambda status: on_progress(0, status))
        job = job_identity(request, text, None) | {"space": space and space.choices}
        job |= {"trial_steps": request.steps, "trial_minutes": trial_minutes}
        bare = replace(request, source=None, dev=None, check_columns=False)
        runner = TrialRunner(bare, ShippedFiles(text.parts[0].file), text.dev)
        if state:
            state.require_job(job)
            text.report.notes.append(f"resumed after {len(state.trials)} trials and {state.seconds / 60:.1f} minutes")
        else:
            space, left_out = (space, []) if space else default_space(runner, length)
            if left_out:
                text.report.notes.append(f"too large for these trials or pairs, and left out: {' '.join(left_out)}")
            metric = {"bleu": "BLEU", "chrf": "chrF"}[runner.settings({}, length).metric]
            state = StudyState(request.output, job, length, dict(space.choices), metric)
        search = _Search(
            runner, state, cluster, on_progress, started - state.seconds, 60 * (minutes or math.inf), trials
        )
        search.explore()
        remarks = search.decide()
    with suppress(OSError):  # a killed run left it; another may just have taken it
        (request.output / WORK).rmdir()
    text.report.settings |= {"minutes": minutes, "trial": asdict(state.length), "space": state.space}
    text.report.details |= state.verdict | {"trials": [asdict(trial) for trial in state.ranked()]}
    text.report.notes += [*state.table(10), *remarks]
    options = f"--backend {request.backend} --config {request.output / CONFIG}"
    text.report.notes.append(f"all trials: {request.output / TABLE}; train with {options}")
    return text.report


def _length(request: Request, minutes: float | None, trial_minutes: float | None) -> Length:
    if request.corpora or request.parent or request.plan or request.bidirectional or not request.source:
        raise UsageError("a search trains from scratch on one corpus in one direction; join the pairs with cat")
    if request.steps and trial_minutes is not None:
        raise UsageError("--trial-steps and --trial-minutes each set a trial's length; drop one")
    if request.steps:
        return Length(None, request.steps)
    if trial_minutes is None:
        trial_minutes = max(_SHORTEST, (minutes or MINUTES) / 30)
    if not 0 < trial_minutes < math.inf:
        raise UsageError(f"--trial-minutes must be a number above 0, not {trial_minutes}")
    least = (3 + 2 * FINAL * _SLACK) * trial_minutes
    if minutes and minutes < least:
        raise UsageError(
            f"trials of {trial_minutes:g} minutes and their final need {math.ceil(least)} minutes at least; "
            "raise --minutes, or lower --trial-minutes"
        )
    return Length(trial_minutes, None)


@dataclass
class _Search:
    runner: TrialRunner
    state: StudyState
    cluster: Pool | None
    on_progress: OnProgress
    started: float  # when it would have begun, had it never stopped
    seconds: float
    most: int | None  # trials

    def explore(self) -> None:
        state = self.state
        proposer = Proposer(Space(state.space), self.runner, state.length)
        while not state.trials or self._left() > self._trial_seconds() + self._final_seconds():
            orders: list[Order] = []
            rivals = [trial.curve for trial in state.trials if trial.state == "complete"]
            for number in range(len(state.trials), min(len(state.trials) + self._workers, self.most or 10**9)):
                changes = proposer.propose(number, state.trials, [order.changes for order in orders])
                if changes is None:
                    break
                orders.append(Order(number, changes, state.length, rivals=rivals))
            if not orders:
                return
            self._run(orders, state.trials)

    def decide(self) -> list[str]:
        """Hold the final, write the config, and say why it is the one."""
        state, length = self.state, self.state.length
        start, leader = state.trials[0], state.ranked()[0]
        state.finals = [final for final in state.finals if final.number in (0, leader.number)]
        state.verdict = {"winner": 0, "challenger": leader.number or None, "confidence": None}
        longer = Length(length.minutes and FINAL * length.minutes, length.steps and FINAL * length.steps)
        held = {final.number for final in state.finals}
        orders = [Order(t.number, t.changes, longer, final=True) for t in (start, leader) if t.number not in held]
        if leader is start:
            remark = f"the start stays: none of {len(state.trials) - 1} other trials beat it"
        elif orders and self._left() < self._final_seconds(len(orders)) / _SLACK:
            remark = "the start stays: no time was left for a final; a larger --minutes would hold it"
        else:
            self._run(orders, state.finals)
            remark = self._judge(*sorted(state.finals, key=lambda final: final.number))
        remarks = [remark]
        if (leader.score or 0) < (2 if state.metric == "BLEU" else 15):
            remarks.append("no trial learnt enough to tell settings apart; give longer trials or a smaller preset")
        chosen = next((final for final in state.finals if final.number == state.verdict["winner"]), start)
        state.verdict["config"] = chosen.config
        state.save()
        state.write_config(chosen, [*remarks, "What is not stated here is fitted to the pairs and the budget."])
        return remarks

    def _judge(self, start: Trial, challenger: Trial) -> str:
        if challenger.score is None:
            return f"the start stays: trial {challenger.number} failed in the final ({challenger.problem})"
        metric = Bleu(self.runner.request.languages[1]) if self.state.metric == "BLEU" else Chrf()
        references = [target for _, target in self.runner.dev]
        rows = metric.statistics([start.translations, challenger.translations], [references])
        start.score, challenger.score = (metric.corpus_score(system).score for system in rows)
        resampled = significance.bootstrap(metric, rows, 1000, significance.SEED)
        confidence = float((resampled[1] > resampled[0]).mean())
        verdict: dict[str, Any] = {"confidence": confidence, "winner": challenger.number if confidence >= SURE else 0}
        self.state.verdict |= verdict
        length = self.state.length
        each = f"{FINAL * length.steps:,} steps" if length.steps else f"{FINAL * (length.minutes or 0):g} minutes"
        return (
            f"{'the start is beaten' if verdict['winner'] else 'the start stays'}: in a final of {each} each, trial "
            f"{challenger.number} scored {challenger.score:.2f} against {start.score:.2f}, and won {confidence:.0%} of "
            f"the resamples of the dev set, where {SURE:.0%} are needed"
        )

    def _run(self, orders: Sequence[Order], results: list[Trial]) -> None:
        # A step budget says nothing of time, so the whole search's limit goes with it.
        if self.state.length.steps and self.seconds < math.inf:
            cap = max(self._left(), 1) / 60 / math.ceil(max(len(orders), 1) / self._workers)
            orders = [replace(order, length=Length(cap, order.length.steps)) for order in orders]
        self.runner.on_progress = None if self.cluster else self._show
        for order, trial in ordered_map(self.runner, orders, self.cluster or 1):
            results.append(trial)
            self.state.seconds = time.monotonic() - self.started
            self.state.save()
            self._show(order, trial.state)

    def _show(self, order: Order, status: str) -> None:
        share = max(1 - self._left() / self.seconds if self.seconds < math.inf else 0, self._share_of_trials())
        self.on_progress(min(1.0, share), f"{'final of ' * order.final}trial {order.number}: {status}")

    def _share_of_trials(self) -> float:
        return (len(self.state.trials) + FINAL * len(self.state.finals)) / ((self.most or math.inf) + 2 * FINAL)

    @property
    def _workers(self) -> int:
        return self.cluster.size if self.cluster else 1

    def _left(self) -> float:
        return self.seconds - (time.monotonic() - self.started)

    def _trial_seconds(self) -> float:
        minutes, state = self.state.length.minutes, self.state
        return 60 * minutes if minutes else max(state.trials[0].seconds, state.ranked()[0].seconds)

    def _final_seconds(self, runs: int = 2) -> float:
        return math.ceil(runs / self._workers) * FINAL * _SLACK * self._trial_seconds()
