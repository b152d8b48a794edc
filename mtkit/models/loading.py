"""Open whatever stands as MODEL on a command line."""

from dataclasses import replace
from pathlib import Path

from mtkit.backends.interface import Decoding, Translator, get_backend
from mtkit.errors import UsageError
from mtkit.inference.runtimes.ctranslate2 import check_decoding
from mtkit.models.config import Settings
from mtkit.models.folder import ModelFolder
from mtkit.text.languages import matching_tags, normalized_tag

HUB = "hf:"


def open_translator(model: str, decoding: Decoding, source: str | None = None, target: str | None = None) -> Translator:
    """Load a model folder, `hf:ORG/NAME` or a Transformers folder, to translate between these languages."""
    check_decoding(decoding)
    folder = open_directed(model, source, target)
    if decoding.shortlist and not folder.shortlist.is_file():
        raise UsageError(f"{model} has no shortlist, as only large vocabularies trained here get one; drop --shortlist")
    folder.verify(folder.preprocessing, _network(folder, decoding), folder.shortlist)
    return get_backend(folder.manifest.backend).load(folder, decoding)


def _network(folder: ModelFolder, decoding: Decoding) -> Path:
    """The one form of the weights that will be read; checking the others would only take time."""
    if folder.manifest.backend == "huggingface":
        from mtkit.models.pretrained.cache import export_of

        return export_of(folder, decoding.precision)
    settings = Settings.of(folder.manifest.settings)
    exported = folder.ctranslate2.exists() and not (settings.simultaneous or settings.recurrent)
    return folder.export if exported else folder.weights


def open_directed(model: str, source: str | None = None, target: str | None = None, guess: bool = True) -> ModelFolder:
    """The model's folder, with this direction as its languages. Translating can `guess` a source language."""
    folder = open_model(model)
    if folder.manifest.backend == "huggingface":
        from mtkit.models.pretrained.languages import directed

        return directed(folder, source, target)
    return replace(folder, manifest=replace(folder.manifest, languages=_direction(folder, source, target, guess)))


def open_model(model: str) -> ModelFolder:
    """The finished model folder that `model` names; a pretrained model is converted on first use."""
    path = Path(model)
    if model.startswith(HUB) or ((path / "config.json").is_file() and not (path / "model.json").exists()):
        from mtkit.models.pretrained.cache import from_folder, from_hub

        return from_hub(model.removeprefix(HUB)) if model.startswith(HUB) else from_folder(path)
    if not path.is_dir():
        problem = "is a file" if path.exists() else "does not exist"
        raise UsageError(f"{model} {problem}; name a model folder or {HUB}ORG/NAME first, and then the input")
    folder = ModelFolder.open(path)
    folder.require_finished()
    return folder


def _direction(folder: ModelFolder, source: str | None, target: str | None, guess: bool) -> list[str]:
    """A language that is not named is the usual one, unless that is the language named for the other side."""
    manifest, asked = folder.manifest, [name and normalized_tag(name) for name in (source, target)]
    for side, name in enumerate(asked):
        if name and len(found := matching_tags(name, manifest.spoken(side))) == 1:
            asked[side] = found[0]
    chosen = []
    for side, option in enumerate(("--from", "--to")):
        known, other = manifest.spoken(side), asked[1 - side]
        if asked[side] and asked[side] not in known:
            if not manifest.directions:
                only = " to ".join(manifest.languages)
                raise UsageError(f"{folder.path} translates only {only}; drop {option} {asked[side]}")
            raise UsageError(f"{folder.path} has not learnt {option} {asked[side]}; choose from {', '.join(known)}")
        choices = [asked[side]] if asked[side] else [name for name in known if name != other] or known
        # In translating, the source language matters only to the tokeniser and the truecaser.
        matters = side or not guess or manifest.settings.get("tokenize") or manifest.settings.get("truecase")
        if len(choices) > 1 and choices[0] != manifest.languages[side] and matters:
            raise UsageError(f"{folder.path} has several languages; add {option} {' or '.join(map(str, choices))}")
        chosen.append(str(choices[0]))
    if manifest.directions and chosen[0] == chosen[1]:
        raise UsageError(f"{folder.path} cannot translate {chosen[0]} to itself; check --from and --to")
    return chosen
