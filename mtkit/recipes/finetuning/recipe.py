"""Fine-tuning as a training job with a parent, followed by a verdict."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from mtkit.backends import get_backend
from mtkit.errors import UsageError
from mtkit.models.capabilities import Capability
from mtkit.models.config import FIXED, check_settings, is_shared_setting
from mtkit.models.folder import ModelFolder
from mtkit.models.loading import choose_direction, open_model
from mtkit.models.manifest import Limits
from mtkit.models.pretrained.languages import pretrained_spec
from mtkit.recipes.comparison import open_comet
from mtkit.recipes.finetuning import methods
from mtkit.recipes.finetuning.verdict import Verdict, compare_with_parent
from mtkit.recipes.job import OnProgress, no_progress, stored_model
from mtkit.recipes.training import Part, Request, limits, versions
from mtkit.recipes.training.column_order import check_column_order
from mtkit.recipes.training.data import Pair, read_pairs
from mtkit.recipes.training.history import MetricsLog
from mtkit.recipes.training.recipe import run_job
from mtkit.recipes.training.request import SettingsPlan
from mtkit.streams import Report, Source
from mtkit.streams.replay import replayable
from mtkit.text.preprocessor import GENERAL
from mtkit.training.schedule import EXIT_SECONDS

VERDICT_COST = 7  # two models at beam 4, in greedy validations of the same text
MAX_GENERAL_PAIRS = 1_000_000  # mixed fine-tuning would not have time for more
_REQUIRED_CAPABILITY = {
    "plain": Capability.PARENT,
    "mixed": Capability.PARENT,
    "combined": Capability.TRAIN,
    "lora": Capability.LORA,
    "adapter": Capability.ADAPTER,
}


@dataclass
class Adaptation:
    model: str  # the parent: a folder, hf:ORG/NAME, or a Transformers folder
    source: Source  # in-domain pairs
    output: Path
    dev: Source | None = None
    general: Source | None = None  # pairs like those that the parent was trained on
    general_dev: Source | None = None
    test: Source | None = None  # for the verdict alone
    general_test: Source | None = None
    method: str = "auto"
    tags: bool = False
    blend: float | str | None = None  # the new weights' share, or "auto"; by default, "auto" for the auto method
    settings: Mapping[str, Any] = field(default_factory=dict)
    minutes: float | None = None
    steps: int | None = None
    seed: int = 1
    languages: tuple[str | None, str | None] = (None, None)  # for a parent with several
    python: Path | None = None
    backend_args: Sequence[str] = ()
    comet: str | None = None  # a COMET model for the verdict


def finetune(asked: Adaptation, on_progress: OnProgress = no_progress) -> tuple[Report, Verdict]:
    """Adapt the model, or resume its fine-tuning. The verdict is also saved in the new folder."""
    parent = choose_direction(open_model(asked.model), *asked.languages, need_source=True)
    # A job that mtkit 0.1.0 began added no characters, and its vocabulary must stay the same.
    if not parent.manifest.pretrained or _is_legacy(asked):
        return _adapt(asked, parent, on_progress)
    from mtkit.models.pretrained.tokenizer import missing_characters

    # A pretrained vocabulary has no byte fallback, so the pairs are first read for characters that it lacks.
    with ExitStack() as stack:
        source = stack.enter_context(replayable(asked.source))
        general = stack.enter_context(replayable(asked.general)) if asked.general else None
        missing = missing_characters(parent, _texts([source, general] if general else [source]))
        report, verdict = _adapt(
            replace(asked, source=source, general=general), _with_characters(parent, missing), on_progress
        )
    report.details["added_characters"] = missing
    if missing:
        shown = " ".join(filter(str.isprintable, missing[:20])) + (" and more" if len(missing) > 20 else "")
        report.notes.append(f"added {len(missing):,} character(s) that the vocabulary lacked: {shown}")
    return report, verdict


def _is_legacy(asked: Adaptation) -> bool:
    return versions.is_legacy(versions.stored_identity(stored_model(Path(asked.output))))


def _texts(sources: Sequence[Source]) -> Iterator[str]:
    """Both sides of every pair. Lines that are not UTF-8 are counted later, when the pairs are read for training."""
    for source in sources:
        for block in source.unchecked_blocks():
            for side in range(min(2, block.columns)):
                yield from (cell.decode(errors="ignore") for cell in block.cells(side))


def _with_characters(parent: ModelFolder, characters: Sequence[str]) -> ModelFolder:
    """The parent with the settings that its child inherits; its files stay as they are."""
    if not characters:
        return parent
    spec = pretrained_spec(parent.manifest)
    return parent.changed(
        tokenizer=msgspec.structs.replace(spec, added_characters=[*spec.added_characters, *characters])
    )


def _adapt(asked: Adaptation, parent: ModelFolder, on_progress: OnProgress) -> tuple[Report, Verdict]:
    if "und" in parent.manifest.languages:
        raise UsageError(f"{asked.model} does not name its languages; add --from and --to")
    method = _method(asked, parent)
    tags = {"domain_tags": True} if asked.tags else {}
    config_type = get_backend(parent.manifest.trained_by).config_type
    settings = check_settings(_blend_settings(asked, method) | tags | dict(asked.settings), config_type)
    chosen = {name: value for name, value in settings.items() if is_shared_setting(name)}
    optimizer = methods.full_finetuning_optimizer(parent.manifest)
    if parent.manifest.pretrained and (fixed := chosen.keys() & FIXED):
        raise UsageError(f"a pretrained model keeps its subwords and architecture; drop the setting {min(fixed)}")
    notes: list[str] = []
    languages = parent.manifest.languages
    test = _read_test(asked.test, languages, notes)
    general_test = _read_test(asked.general_test, languages, notes)
    general = []
    if asked.general:
        tagged = chosen.get("domain_tags") or parent.manifest.config.domain_tags
        mixed = method == "mixed"
        limit = MAX_GENERAL_PAIRS if mixed else None
        # A job that mtkit 0.1.0 began keeps its equal shares.
        weight = methods.general_weight(chosen, parent.manifest) if mixed and not _is_legacy(asked) else 1.0
        tag = GENERAL if tagged else None
        general = [Part(asked.general, weight, tag=tag, general=True, balanced=mixed, limit=limit)]
    request = Request(
        languages=languages,
        source=asked.source,
        output=asked.output,
        dev=asked.dev,
        backend=parent.manifest.trained_by,
        settings=settings,
        minutes=asked.minutes,
        steps=asked.steps,
        seed=asked.seed,
        parent=parent,
        python=asked.python,
        backend_args=asked.backend_args,
        corpora=general,
        general_dev=asked.general_dev,
        excluded=[*test, *general_test],
        from_scratch=method == "combined",
        plan=SettingsPlan(
            name={"finetune": method, "all_weights": msgspec.structs.asdict(optimizer)},
            fit=partial(methods.fit, method, chosen, parent.manifest),
            reserved_validations=VERDICT_COST,
            full_finetuning=optimizer,
        ),
    )
    comet = open_comet(asked.comet)
    # A resumed run has spent some of its time already, whereas a finished one has all of it for the verdict.
    started = time.monotonic() - _seconds_trained(request)
    report, folder, data = run_job(request, on_progress)
    deadline = started + request.seconds - EXIT_SECONDS if request.seconds else None
    on_progress(1, "comparing with the parent")
    sets = {
        "in-domain": (test or data.dev, bool(test)),
        "general": (general_test or data.general_dev, bool(general_test)),
    }
    sets = {domain: (pairs, is_test) for domain, (pairs, is_test) in sets.items() if pairs}
    verdict = compare_with_parent(parent, folder, method, sets, deadline, comet)
    verdict.save(folder)
    report.notes += notes
    report.details["verdict"] = verdict.as_json()
    return report, verdict


def _seconds_trained(request: Request) -> float:
    """What earlier runs have spent of the budget, if this run has to continue the training."""
    folder = stored_model(request.output)
    if folder is None or limits.reached(folder, Limits(request.steps, request.minutes)):
        return 0.0
    return MetricsLog(folder).seconds


def _method(asked: Adaptation, parent: ModelFolder) -> str:
    method = asked.method
    if method not in methods.METHODS:
        raise UsageError(f"there is no method {method!r}; choose from {', '.join(methods.METHODS)}")
    if method == "auto":
        method = "mixed" if asked.general else "plain"
    if method in ("mixed", "combined") and not asked.general:
        raise UsageError(f"--method {method} trains on general pairs too; name them with --general")
    if method not in ("mixed", "combined") and (asked.general or asked.tags):
        option = "--general" if asked.general else "--tags"
        raise UsageError(f"{option} is for the mixed and combined methods; use one, with --general, or drop {option}")
    backend = get_backend(parent.manifest.trained_by)
    cannot_have = f"{asked.model} is a {backend.name} model, which cannot have"
    if asked.tags and Capability.TAGS not in backend.capabilities:
        raise UsageError(f"{cannot_have} --tags (a native model can); drop that option")
    if _REQUIRED_CAPABILITY[method] not in backend.capabilities:
        if Capability.PARENT in backend.capabilities:
            raise UsageError(f"{cannot_have} --method {method} (a native model can); use --method plain")
        raise UsageError(f"{cannot_have} --method {method}; use --method combined, with its own pairs as --general")
    return method


def _blend_settings(asked: Adaptation, method: str) -> dict[str, Any]:
    blend = asked.blend
    if blend is None and asked.method == "auto" and "blend" not in asked.settings:
        blend = "auto"
    if blend is None:
        return {}
    if method == "combined":
        raise UsageError("a model trained from scratch cannot be blended with the parent; drop --blend")
    return {"keep_gain": methods.KEEP_GAIN} if blend == "auto" else {"blend": blend}


def _read_test(source: Source | None, languages: Sequence[str], notes: list[str]) -> list[Pair]:
    if source is None:
        return []
    pairs = read_pairs(source, notes)
    check_column_order(source.name, pairs, languages)
    return pairs
