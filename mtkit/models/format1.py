"""Upgrade the model.json of format 1. The other files of a model folder are the same in both formats."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from mtkit.models.config import Settings
from mtkit.models.manifest import FORMAT, PretrainedSpec, Provenance, StageScore, TrainResult

Json = dict[str, Any]

# Format 1 named no runtime, so the runtime of a plug-in backend is taken to have that backend's name.
_NEURAL_BACKENDS = ("native", "fairseq", "opennmt")
_REQUIRED_SETTINGS = ("subwords", "vocab_size", "max_length", "encoder_layers", "decoder_layers", "width", "heads")


def upgrade(stored: Json, folder: Path) -> Json:
    """The same manifest in the current format. A damaged one raises KeyError, TypeError or AttributeError."""
    backend, settings, origin = stored["backend"], stored["settings"], stored.get("origin", {})
    if backend == "huggingface":
        tokenizer = {"kind": "pretrained", **_only(settings, PretrainedSpec.__struct_fields__)}
    else:
        tokenizer = {"kind": "words" if backend == "phrase" else "subwords"}
        if stored.get("finished") and (missing := set(_REQUIRED_SETTINGS) - settings.keys()):
            raise KeyError(min(missing))
    result = origin.get("result")
    if result is not None:
        result = _only(result, TrainResult.__struct_fields__) | {"last_learning_rate": result.get("last_rate")}
        result["sampled_pairs"] = origin.get("sampled")
    job = origin.get("job", {})
    method = job.get("method") or {}
    provenance = _only(origin, Provenance.__struct_fields__)
    provenance["stages"] = [_only(stage, StageScore.__struct_fields__) for stage in origin.get("stages", [])]
    return {
        "format": FORMAT,
        "trained_by": backend,
        "finished": stored.get("finished", False),
        "languages": stored["languages"],
        "directions": stored.get("directions", []),
        "tokenizer": tokenizer,
        "artifacts": _artifacts(stored, folder) if stored.get("finished") else {},
        "config": _only(settings, [setting.name for setting in fields(Settings)]),
        "length_ratio": origin.get("gamma"),
        "upstream": _only(origin, ("model", "commit", "stamp")) if "model" in origin else None,
        "result": result,
        "job": {
            "recipe": next((name for name in ("finetune", "rounds", "unsupervised") if name in method), "train"),
            "identity": job,
            "seed": job.get("seed", 1),
            "backend_args": job.get("backend_args", []),
            "full_finetuning": method.get("all_weights"),
            "limits": origin.get("budget"),
            "finished_limits": origin.get("finished_budget"),
            "default_steps": origin.get("default_steps", 0),
            "planned_steps": origin.get("planned_steps", 0),
        },
        "provenance": provenance,
        "checksums": stored.get("checksums", {}),
    }


def resume_state(stored: Json) -> Json:
    """The state of an unfinished job with several stages, which format 1 kept in its manifest."""
    origin = stored.get("origin", {})
    decisions = origin.get("decided", {}) | origin.get("minutes", {})
    stages = {stage["stage"]: stage for stage in origin.get("stages", [])}
    return {"seconds": origin.get("spent", 0.0), "decisions": decisions, "stages": stages}


def _artifacts(stored: Json, folder: Path) -> Json:
    backend, settings = stored["backend"], stored["settings"]
    exported = {"ctranslate2": {"runtime": "ctranslate2", "path": "ctranslate2"}}
    if backend == "huggingface":
        return exported | {"int8": {"runtime": "ctranslate2", "path": "ctranslate2-int8", "precision": "int8"}}
    if backend not in _NEURAL_BACKENDS:
        if backend != "phrase" and (folder / "ctranslate2").is_dir():
            return exported
        return {"weights": {"runtime": backend, "path": "weights"}}
    if settings.get("simultaneous") or settings.get("architecture", "transformer") != "transformer":
        return {"weights": {"runtime": "numpy", "path": "weights"}}
    if settings.get("language_embeddings"):
        targets = dict.fromkeys(target for _, target in (stored["languages"], *stored["directions"]))
        return {name: {"runtime": "ctranslate2", "path": f"ctranslate2/{name}", "target": name} for name in targets}
    return exported


def _only(values: Json, names: Any) -> Json:
    return {name: value for name, value in values.items() if name in names}
