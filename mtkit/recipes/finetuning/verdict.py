"""The parent against the new model, in the domain and outside it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from mtkit.backends.folder import ModelFolder
from mtkit.backends.interface import Decoding, get_backend
from mtkit.display import plots
from mtkit.evaluation.metrics import Bleu, Chrf
from mtkit.evaluation.scoring import Resampling, score_systems
from mtkit.evaluation.significance import LEVEL
from mtkit.evaluation.tables import aligned
from mtkit.evaluation.texts import Named
from mtkit.recipes.training.history import History, metric_name
from mtkit.streams.files import write_text
from mtkit.text.languages import known_code
from mtkit.text.preprocessor import GENERAL, Preprocessor


@dataclass(frozen=True)
class Comparison:
    domain: str  # "in-domain" or "general"
    set: str  # "test", or "dev" if it also steered the training
    lines: int
    metric: str  # "bleu" or "chrf"
    parent: float
    new: float
    p_value: float
    signature: str

    @property
    def change(self) -> float:
        return self.new - self.parent

    @property
    def significant(self) -> bool:
        return self.p_value < LEVEL

    def row(self) -> list[str]:
        scores = f"{self.parent:.1f}", f"{self.new:.1f}", f"{self.change:+.1f}"
        chance = f"{self.p_value:.3f}{'*' * self.significant}"
        return [f"{self.domain} {self.set}", f"{self.lines:,}", _NAMES[self.metric], *scores, chance]


@dataclass(frozen=True)
class Verdict:
    method: str
    blend: float  # the share of the new weights
    comparisons: list[Comparison]  # the first of each domain is by the model's own metric

    @property
    def better(self) -> bool:
        return self.comparisons[0].significant and self.comparisons[0].change > 0

    def conclusion(self) -> str:
        inside, outside = self.comparisons[0], next((c for c in self.comparisons if c.domain == "general"), None)
        metric = _NAMES[inside.metric]
        if self.better:
            text = f"The new model is better in the domain ({inside.change:+.1f} {metric})."
        else:
            state = "worse than" if inside.significant and inside.change < 0 else "not significantly better than"
            text = (
                f"The new model is {state} its parent in the domain ({inside.change:+.1f} {metric}): keep the parent."
            )
        if not outside:
            return f"{text} Forgetting was not measured; --general-dev would show it."
        state = ("better" if outside.change > 0 else "worse") if outside.significant else "not significantly changed"
        return f"{text} On general text it is {state} ({outside.change:+.1f})."

    def as_text(self) -> str:
        rows = [["", "lines", "metric", "parent", "new", "change", "p"], *(c.row() for c in self.comparisons)]
        blend = f", blended with {1 - self.blend:.0%} of the parent" if self.blend < 1 else ""
        notes = [f"Method: {self.method}{blend}. * marks p < {LEVEL} in a paired bootstrap."]
        if any(comparison.set == "dev" for comparison in self.comparisons):
            notes.append("Dev sets also chose the weights, so they flatter them; --test and --general-test do not.")
        return "\n".join([*aligned(rows), "", *notes, self.conclusion()])

    def as_json(self) -> dict[str, Any]:
        comparisons = [asdict(c) | {"change": c.change, "significant": c.significant} for c in self.comparisons]
        return asdict(self) | {"better": self.better, "conclusion": self.conclusion(), "comparisons": comparisons}

    def save(self, folder: ModelFolder) -> None:
        write_text(folder.path / "verdict.json", json.dumps(self.as_json(), indent=2) + "\n")
        history = History(folder)
        curves = {"in-domain dev": history.scores, "general dev": history.general_scores}
        title = f"Greedy {metric_name(folder)} while adapting" + (
            "" if self.method == "combined" else "; step 0 is the parent"
        )
        svg = plots.lines(title, {name: points for name, points in curves.items() if points}, "step")
        write_text(folder.path / "verdict.svg", svg + "\n")


_NAMES = {"bleu": "BLEU", "chrf": "chrF"}


def judge(
    parent: ModelFolder, new: ModelFolder, method: str, sets: Mapping[str, tuple[Sequence[tuple[str, str]], bool]]
) -> Verdict:
    """`sets` gives each domain's pairs, and whether they are a test set."""
    settings, comparisons = new.manifest.settings, []
    decoding = Decoding(device=settings["device"], threads=settings["threads"] or None)
    outputs = [_translations(folder, decoding, sets) for folder in (parent, new)]
    for domain, (pairs, is_test) in sets.items():
        bleu = Bleu(known_code(new.manifest.languages[1]))  # a pretrained model has its own codes, such as zho_Hans
        metrics = sorted([bleu, Chrf()], key=lambda metric: metric.key != settings["metric"])
        systems = [Named(name, output[domain]) for name, output in zip(("parent", "new"), outputs, strict=True)]
        references = [Named("reference", [target for _, target in pairs])]
        before, after = score_systems(systems, references, metrics, Resampling(paired="bs"))
        for key, result in after.results.items():
            scores = before.results[key].score, result.score, result.p_value or 1.0
            comparisons.append(
                Comparison(domain, "test" if is_test else "dev", len(pairs), key, *scores, result.signature)
            )
    return Verdict(method, new.manifest.origin["result"]["blend"], comparisons)


def _translations(
    folder: ModelFolder, decoding: Decoding, sets: Mapping[str, tuple[Sequence[tuple[str, str]], bool]]
) -> dict[str, list[str]]:
    translator = get_backend(folder.manifest.backend).load(folder, decoding)
    tagged = folder.manifest.backend != "huggingface" and Preprocessor.load(folder.preprocessing).steps.tag
    found = {}
    for domain, (pairs, _) in sets.items():
        start = f"{GENERAL} " if tagged and domain == "general" else ""
        found[domain] = [best.text for best, *_ in translator.translate([start + source for source, _ in pairs])]
    return found
