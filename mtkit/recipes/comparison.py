"""A new model's translations against those of the model that it came from, with a significance test."""

from collections.abc import Sequence
from typing import NamedTuple

from mtkit.evaluation.comet import Comet
from mtkit.evaluation.metrics import Bleu, Chrf, Metric
from mtkit.evaluation.scoring import Resampling, score_systems
from mtkit.evaluation.significance import LEVEL
from mtkit.evaluation.texts import Named
from mtkit.external.comet.model import CometModel
from mtkit.models import config
from mtkit.models.manifest import Manifest
from mtkit.text.languages import known_code

VERDICT_FILE = "verdict.json"  # in the new model's folder
METRIC_NAMES = config.METRIC_NAMES | {"comet": "COMET"}


class PairedScore(NamedTuple):
    metric: str  # its key in JSON
    baseline: float
    new: float
    p_value: float
    signature: str


def default_metrics(manifest: Manifest) -> list[Metric]:
    """BLEU and chrF. The one that the model was validated by comes first."""
    bleu = Bleu(known_code(manifest.languages[1]))  # a pretrained model has its own codes, such as zho_Hans
    return sorted([bleu, Chrf()], key=lambda metric: metric.key != manifest.config.metric)


def open_comet(name: str | None) -> CometModel | None:
    """The model of `--comet`. It is downloaded and checked now, so that it does not fail after the training."""
    if name is None:
        return None
    with CometModel(name) as model:
        model.check()
    return model


def comet_metrics(model: CometModel | None, sources: Sequence[str]) -> list[Metric]:
    return [Comet(model, sources)] if model else []


def paired_scores(
    baseline: Sequence[str], new: Sequence[str], references: Sequence[str], metrics: Sequence[Metric]
) -> list[PairedScore]:
    """Both translations' scores by each metric, with the p-value of a paired bootstrap."""
    systems = [Named("baseline", list(baseline)), Named("new", list(new))]
    before, after = score_systems(systems, [Named("reference", list(references))], metrics, Resampling(paired="bs"))
    return [
        PairedScore(key, before.results[key].score, result.score, result.p_value or 1.0, result.signature)
        for key, result in after.results.items()
    ]


def score_cell(metric: str, score: float, sign: str = "") -> str:
    """For a table. With `sign` set to "+", a positive number has its sign too."""
    decimals = Comet.decimals if metric == Comet.key else Metric.decimals
    return f"{score:{sign}.{decimals}f}"


def p_value_cell(p_value: float) -> str:
    """For a table, with a star if it is significant."""
    return f"{p_value:.3f}*" if p_value < LEVEL else f"{p_value:.3f}"
