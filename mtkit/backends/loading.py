"""Open whatever stands as MODEL on a command line."""

from pathlib import Path

from mtkit.backends.decoding.search import check_decoding
from mtkit.backends.folder import ModelFolder
from mtkit.backends.interface import Decoding, Translator, get_backend
from mtkit.errors import DataError, UsageError
from mtkit.text.languages import language_code

HUB = "hf:"


def open_translator(model: str, decoding: Decoding, source: str | None = None, target: str | None = None) -> Translator:
    """Load a model folder, `hf:ORG/NAME` or a Transformers folder, to translate between these languages."""
    check_decoding(decoding)
    folder = open_directed(model, source, target)
    if decoding.shortlist and not folder.shortlist.is_file():
        raise UsageError(f"{model} has no shortlist, as only large vocabularies trained here get one; drop --shortlist")
    return get_backend(folder.manifest.backend).load(folder, decoding)


def open_directed(model: str, source: str | None = None, target: str | None = None) -> ModelFolder:
    """The model's folder, with this direction as its languages."""
    folder = open_model(model)
    if folder.manifest.backend == "huggingface":
        from mtkit.backends.huggingface.directions import directed

        return directed(folder, source, target)
    _check_languages(folder, source, target)
    return folder


def open_model(model: str) -> ModelFolder:
    """The finished model folder that `model` names; a pretrained model is converted on first use."""
    path = Path(model)
    if model.startswith(HUB) or ((path / "config.json").is_file() and not (path / "model.json").exists()):
        from mtkit.backends.huggingface.store import from_folder, from_hub

        return from_hub(model.removeprefix(HUB)) if model.startswith(HUB) else from_folder(path)
    if not path.is_dir():
        problem = "is a file" if path.exists() else "does not exist"
        raise UsageError(f"{model} {problem}; name a model folder or {HUB}ORG/NAME first, and then the input")
    folder = ModelFolder.open(path)
    if not folder.manifest.finished:
        raise DataError(f"{model} has not finished training; run its command again to go on")
    return folder


def _check_languages(folder: ModelFolder, source: str | None, target: str | None) -> None:
    known = folder.manifest.languages
    for option, asked, own in zip(("--from", "--to"), (source, target), known, strict=True):
        if asked and language_code(asked) != own:
            raise UsageError(f"{folder.path} translates only {' to '.join(known)}; drop {option} {asked}")
