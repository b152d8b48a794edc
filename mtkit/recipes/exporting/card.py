"""The model card of an export: its languages, data, scores and limits.

It names no file or folder, because those names can reveal users and customers.
"""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from babel import Locale, UnknownLocaleError

from mtkit.models.config import METRIC_NAMES
from mtkit.models.manifest import Manifest
from mtkit.recipes.exporting.model import UNKNOWN_LANGUAGE, ExportableModel
from mtkit.text.languages import known_code
from mtkit.version import __version__

_LIMITS = (
    "Quality is lower on text that is unlike the training data. A translation can be fluent and still wrong, so have "
    "a person check it where mistakes matter.",
    "This export is for plain sentences. Unlike mtkit, it does not protect tags, placeholders, numbers or unknown "
    "characters, does not adjust text in capitals, and does not try again after a faulty output.",
)


def write(model: ExportableModel, folder: Path, usage: str, limits: Sequence[str], library: str | None = None) -> None:
    """Write README.md. With a `library`, it starts with the metadata that the Hugging Face Hub reads."""
    source, target = (_escape(language_name(tag)) for tag in model.languages)
    longest = f"The model reads sentences of up to {model.manifest.max_source_length} subwords."
    parts = [
        f"# Translation from {source} to {target}",
        f"This model was exported by mtkit {__version__}, and runs without it. {_description(model.manifest)}",
        "## Use",
        usage,
        "## Data",
        " ".join(_data(model)),
        "## Scores",
        " ".join(_scores(model)) or "No score was recorded. Measure the model on your own text before you rely on it.",
        "## Limits",
        "\n".join(f"- {limit}" for limit in (*_LIMITS, longest, *limits)),
    ]
    if library:
        codes = [known_code(tag) for tag in model.languages if tag != UNKNOWN_LANGUAGE]
        metadata = {"language": list(filter(None, codes)), "library_name": library, "pipeline_tag": "translation"}
        parts.insert(0, "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in metadata.items()), "---"]))
    (folder / "README.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def language_name(tag: str) -> str:
    """The English name, or the tag itself if it has none."""
    if tag == UNKNOWN_LANGUAGE:
        return "an unstated language"
    for code in (tag.replace("-", "_"), known_code(tag) or tag):
        try:
            return Locale.parse(code).english_name or tag
        except (UnknownLocaleError, ValueError):
            continue
    return tag


def _description(manifest: Manifest) -> str:
    if manifest.pretrained:
        size = f" with {manifest.parameters:,} parameters" if manifest.parameters else ""
        return f"It is a pretrained Transformer{size}."
    config = manifest.config
    layers = f"{config.encoder_layers} encoder and {config.decoder_layers} decoder layers"
    return f"It is a Transformer with {layers} of width {config.width}."


def _data(model: ExportableModel) -> Iterator[str]:
    manifest, provenance = model.manifest, model.manifest.provenance
    if manifest.upstream and not PurePath(manifest.upstream.model).is_absolute():
        yield f"It comes from {_escape(manifest.upstream.model)} on the Hugging Face Hub."
    if provenance.commit:
        yield f"The pretrained model had the revision {_escape(provenance.commit)}."
    if provenance.pairs:
        start = "It started from another model, and was then trained" if provenance.parent else "It was trained"
        yield f"{start} on {provenance.pairs:,} sentence pairs."
    if manifest.directions:
        directions = ", ".join(_escape(" to ".join(direction)) for direction in manifest.directions)
        yield f"Its training covered these directions: {directions}. This export is set up for one direction."
    if provenance.teacher:
        yield "It was distilled: it learnt from the translations of another model."
    if provenance.rounds:
        yield "Some of its training text was made by back-translation."
    if provenance.stages:
        yield "It was trained without parallel text, on translations that it made itself."
    yield "mtkit does not record the sources or the licences of data and of parent models; ask whoever made this model."


def _scores(model: ExportableModel) -> Iterator[str]:
    manifest, result = model.manifest, model.manifest.result
    # Unsupervised training validates on its own translations, so that score says little about quality.
    if result and result.dev_score is not None and not manifest.provenance.stages:
        lines = f"{result.dev_lines:,} lines of " if result.dev_lines else ""
        scope = " over all directions" if manifest.directions else ""
        dev_score = manifest.provenance.compared.get("neural", result.dev_score)  # without a phrase-based model
        yield f"At the end of training, mtkit measured {dev_score:.1f} {METRIC_NAMES[manifest.config.metric]}"
        yield f"on {lines}the dev set{scope}."
        if manifest.provenance.teacher:
            yield "Unless the job was given a dev set, the references were the other model's translations."
        yield "The dev set was used to choose the model, so expect less on new text. The export was not scored."
    for score in manifest.provenance.directions:
        if score.direction == "-".join(model.languages):
            for key, name in METRIC_NAMES.items():
                if isinstance(value := getattr(score, key), float):
                    yield f"In this direction, it scored {value:.1f} {name} on the dev set."
            if score.zero_shot:
                yield "This direction was not among those of the training data."


def _escape(text: str) -> str:
    """The text on one line, in a form that Markdown shows as it is."""
    return re.sub(r"[\\`*_\[\]<>&|~$#!@:]", r"\\\g<0>", " ".join(text.split()))
