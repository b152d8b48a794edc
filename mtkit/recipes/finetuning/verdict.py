"""The parent against the new model, in the domain and outside it."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from mtkit.display import plots
from mtkit.evaluation.significance import LEVEL
from mtkit.evaluation.tables import aligned
from mtkit.external.comet.model import CometModel
from mtkit.inference.translator import Translator
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import SubwordSpec, TrainResult
from mtkit.recipes.comparison import (
    METRIC_NAMES,
    VERDICT_FILE,
    comet_metrics,
    default_metrics,
    p_value_cell,
    paired_scores,
    score_cell,
)
from mtkit.recipes.finetuning.methods import MIN_STEPS
from mtkit.recipes.training.history import MetricsLog, metric_name
from mtkit.streams.files import write_text
from mtkit.text.preprocessor import GENERAL, Preprocessor
from mtkit.training.job import decoding_options
from mtkit.training.validation import sample_within


@dataclass(frozen=True)
class Comparison:
    domain: str  # "in-domain" or "general"
    set: str  # "test", or "dev" if it also chose the checkpoint
    lines: int  # that were scored
    metric: str  # "bleu", "chrf" or "comet"
    parent: float
    new: float
    p_value: float
    signature: str
    total_lines: int  # in the set; more than `lines` if the time limit allowed only a sample

    @property
    def change(self) -> float:
        return self.new - self.parent

    @property
    def significant(self) -> bool:
        return self.p_value < LEVEL

    @property
    def sampled(self) -> bool:
        return self.lines < self.total_lines

    def row(self) -> list[str]:
        cell = partial(score_cell, self.metric)
        scores = cell(self.parent), cell(self.new), cell(self.change, "+")
        lines = f"{self.lines:,} of {self.total_lines:,}" if self.sampled else f"{self.lines:,}"
        return [f"{self.domain} {self.set}", lines, METRIC_NAMES[self.metric], *scores, p_value_cell(self.p_value)]


@dataclass(frozen=True)
class Verdict:
    method: str
    blend: float  # the share of the new weights
    comparisons: list[Comparison]  # the first of each domain is by the model's own metric
    steps: int
    stopped_early: bool

    @property
    def better(self) -> bool:
        return self.comparisons[0].significant and self.comparisons[0].change > 0

    @property
    def too_short(self) -> bool:
        """No gain after a few steps does not show that more steps would not help."""
        return not self.better and self.steps < MIN_STEPS and not self.stopped_early

    def conclusion(self) -> str:
        in_domain = self.comparisons[0]
        general = next((c for c in self.comparisons if c.domain == "general"), None)
        metric = METRIC_NAMES[in_domain.metric]
        if self.better:
            text = f"The new model is better in the domain ({in_domain.change:+.1f} {metric})."
        else:
            state = "worse than" if in_domain.significant and in_domain.change < 0 else "not significantly better than"
            found = f"new model is {state} its parent in the domain ({in_domain.change:+.1f} {metric})"
            if self.too_short:
                text = (
                    f"The run was too short to tell whether fine-tuning helps: after {self.steps:,} step(s), the "
                    f"{found}. Run the command again with a larger --minutes or --steps to continue."
                )
            elif in_domain.sampled and not in_domain.significant:
                text = f"There was time to score too few lines to tell: on {in_domain.lines:,} of them, the {found}."
            else:
                text = f"The {found}: keep the parent."
        if not general:
            return f"{text} Forgetting was not measured; --general-dev would show it."
        state = "not significantly changed"
        if general.significant:
            state = "better" if general.change > 0 else "worse"
        return f"{text} On general text it is {state} ({general.change:+.1f})."

    def as_text(self) -> str:
        rows = [["", "lines", "metric", "parent", "new", "change", "p"], *(c.row() for c in self.comparisons)]
        blend = f", blended with {1 - self.blend:.0%} of the parent" if self.blend < 1 else ""
        notes = [f"Method: {self.method}{blend}. * marks p < {LEVEL} in a paired bootstrap."]
        if any(comparison.set == "dev" for comparison in self.comparisons):
            notes.append("Dev scores are optimistic, as dev sets chose the weights; add --test and --general-test.")
        if any(comparison.sampled for comparison in self.comparisons):
            notes.append("Time allowed only a random sample. The same command again spends all its time on scoring.")
        return "\n".join([*aligned(rows), "", *notes, self.conclusion()])

    def as_json(self) -> dict[str, Any]:
        comparisons = [asdict(c) | {"change": c.change, "significant": c.significant} for c in self.comparisons]
        outcome = {"better": self.better, "too_short": self.too_short, "conclusion": self.conclusion()}
        return asdict(self) | outcome | {"comparisons": comparisons}

    def save(self, folder: ModelFolder) -> None:
        write_text(folder.path / VERDICT_FILE, json.dumps(self.as_json(), indent=2) + "\n")
        history = MetricsLog(folder)
        curves = {"in-domain dev": history.scores, "general dev": history.general_scores}
        title = f"Greedy {metric_name(folder)} while adapting" + (
            "" if self.method == "combined" else "; step 0 is the parent"
        )
        svg = plots.lines(title, {name: points for name, points in curves.items() if points}, "step")
        write_text(folder.path / "verdict.svg", svg + "\n")


def compare_with_parent(
    parent: ModelFolder,
    new: ModelFolder,
    method: str,
    sets: Mapping[str, tuple[Sequence[tuple[str, str]], bool]],
    deadline: float | None = None,
    comet: CometModel | None = None,
) -> Verdict:
    """`sets` gives each domain's pairs, and whether they are a test set. `deadline` is by `time.monotonic`."""
    config = new.manifest.config
    comparisons = []
    models = [(Translator(one, options=decoding_options(config)), _is_tagged(one)) for one in (parent, new)]
    for number, (domain, (pairs, is_test)) in enumerate(sets.items()):
        translate = partial(_translations, models, domain, [source for source, _ in pairs])
        if deadline is None:
            outputs = dict(enumerate(translate(list(range(len(pairs))))))
        else:
            outputs = sample_within((deadline - time.monotonic()) / (len(sets) - number), len(pairs), translate)
        before, after = zip(*outputs.values(), strict=True)
        metrics = default_metrics(new.manifest) + comet_metrics(comet, [pairs[line][0] for line in outputs])
        for score in paired_scores(before, after, [pairs[line][1] for line in outputs], metrics):
            comparison = Comparison(
                domain=domain,
                set="test" if is_test else "dev",
                lines=len(outputs),
                metric=score.metric,
                parent=score.baseline,
                new=score.new,
                p_value=score.p_value,
                signature=score.signature,
                total_lines=len(pairs),
            )
            comparisons.append(comparison)
    trained = new.manifest.result or TrainResult()
    steps = max((entry.step for entry in MetricsLog(new).entries), default=trained.step)
    return Verdict(method, trained.blend, comparisons, steps, trained.stopped_early)


def _is_tagged(folder: ModelFolder) -> bool:
    return isinstance(folder.manifest.tokenizer, SubwordSpec) and bool(
        Preprocessor.load(folder.preprocessing).steps.tag
    )


def _translations(
    models: Sequence[tuple[Translator, bool]], domain: str, sources: Sequence[str], lines: list[int]
) -> list[tuple[str, ...]]:
    """For each of these lines, every model's translation."""
    outputs = []
    for translator, tagged in models:
        prefix = f"{GENERAL} " if tagged and domain == "general" else ""
        outputs.append(translator.translate([prefix + sources[line] for line in lines]))
    return list(zip(*outputs, strict=True))
