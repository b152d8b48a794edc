"""From a raw corpus to a trained and scored translation model.

    mtkit.read("crawl.tsv").pipe(mtkit.Clean(), mtkit.Dedup()).write("train.tsv")
    mtkit.train("fr", "en", "train.tsv", dev="dev.tsv", output="model", minutes=10)
    mtkit.load("model").translate("Bonjour.")

Each name is imported on first use, so `import mtkit` itself is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mtkit.cache import redirect_library_caches
from mtkit.version import __version__

if TYPE_CHECKING:
    from mtkit.api.corpus import Corpus, read
    from mtkit.api.distillation import DistillationResult, distill
    from mtkit.api.documents import translate_file
    from mtkit.api.export import export
    from mtkit.api.filters import Dedup, PairFilter
    from mtkit.api.scoring import Scores, score
    from mtkit.api.training import FinetuningResult, TrainingResult, finetune, train
    from mtkit.api.translation import backtranslate, load
    from mtkit.errors import DataError, JobError, MtkitError, UsageError
    from mtkit.filters.check import Check
    from mtkit.filters.clean import Clean
    from mtkit.filters.langid import LanguageFilter
    from mtkit.filters.ratio import RatioFilter
    from mtkit.inference.translator import Translator
    from mtkit.recipes.finetuning import Verdict
    from mtkit.streams import Filter, Report, Transform

__all__ = [
    "Check",
    "Clean",
    "Corpus",
    "DataError",
    "Dedup",
    "DistillationResult",
    "Filter",
    "FinetuningResult",
    "JobError",
    "LanguageFilter",
    "MtkitError",
    "PairFilter",
    "RatioFilter",
    "Report",
    "Scores",
    "TrainingResult",
    "Transform",
    "Translator",
    "UsageError",
    "Verdict",
    "__version__",
    "backtranslate",
    "distill",
    "export",
    "finetune",
    "load",
    "read",
    "score",
    "train",
    "translate_file",
]

_NAMES_BY_MODULE = {
    "api.corpus": ("Corpus", "read"),
    "api.distillation": ("DistillationResult", "distill"),
    "api.documents": ("translate_file",),
    "api.export": ("export",),
    "api.filters": ("Dedup", "PairFilter"),
    "api.scoring": ("Scores", "score"),
    "api.training": ("FinetuningResult", "TrainingResult", "finetune", "train"),
    "api.translation": ("backtranslate", "load"),
    "errors": ("DataError", "JobError", "MtkitError", "UsageError"),
    "filters.check": ("Check",),
    "filters.clean": ("Clean",),
    "filters.langid": ("LanguageFilter",),
    "filters.ratio": ("RatioFilter",),
    "inference.translator": ("Translator",),
    "recipes.finetuning": ("Verdict",),
    "streams": ("Filter", "Report", "Transform"),
}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                globals()[name] = getattr(import_module(f"mtkit.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'mtkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)


redirect_library_caches()  # does nothing unless no cache folder is writable
