"""Open the MODEL argument of a command, and choose its direction."""

from pathlib import Path

from mtkit import host
from mtkit.errors import UsageError
from mtkit.models.folder import MANIFEST_FILE, ModelFolder
from mtkit.models.remote import is_remote, refuse_remote, remote_manifest
from mtkit.text.languages import matching_tags, normalized_tag

HUB = "hf:"


def open_for_translation(model: str) -> ModelFolder:
    """As `open_model`, but also `openai:NAME`, whose folder is only a manifest."""
    return ModelFolder(Path(model), remote_manifest(model)) if is_remote(model) else open_model(model)


def open_model(model: str) -> ModelFolder:
    """The finished model folder that `model` names; a pretrained model is converted on first use."""
    refuse_remote(model)
    path = Path(model)
    if model.startswith(HUB) or ((path / "config.json").is_file() and not (path / MANIFEST_FILE).exists()):
        from mtkit.models.pretrained.cache import from_folder, from_hub

        return from_hub(model.removeprefix(HUB)) if model.startswith(HUB) else from_folder(path)
    if not path.is_dir():
        problem = "is a file" if path.exists() else "does not exist"
        order = " first, and then the input" if host.command not in (None, "serve", "export") else ""
        raise UsageError(f"{model} {problem}; name a model folder or {HUB}ORG/NAME{order}")
    folder = ModelFolder.open(path)
    folder.require_finished()
    return folder


def choose_direction(
    folder: ModelFolder, source: str | None = None, target: str | None = None, *, need_source: bool = False
) -> ModelFolder:
    """The folder with this direction as its languages. A language that is not named is the model's default.

    A multilingual model can translate without knowing the source language, unless the caller has `need_source`.
    """
    if folder.manifest.remote:
        if not target or (need_source and not source):
            raise UsageError(f"{folder.path} knows many languages; add {'--from' if target else '--from and --to'}")
        return folder.changed(languages=(normalized_tag(source) if source else "", normalized_tag(target)))
    if folder.manifest.pretrained:
        from mtkit.models.pretrained.languages import choose_languages

        return folder.changed(languages=choose_languages(folder.manifest, source, target))
    manifest = folder.manifest
    source, target = _known_tag(folder, source, 0, "--from"), _known_tag(folder, target, 1, "--to")
    need_source = need_source or manifest.config.tokenize or manifest.config.truecase
    chosen = (
        source or _default_tag(folder, 0, "--from", other=target, must_be_sure=need_source),
        target or _default_tag(folder, 1, "--to", other=source, must_be_sure=True),
    )
    if manifest.directions and chosen[0] == chosen[1]:
        raise UsageError(f"{folder.path} cannot translate {chosen[0]} to itself; check --from and --to")
    return folder.changed(languages=chosen)


def _known_tag(folder: ModelFolder, asked: str | None, side: int, option: str) -> str | None:
    """The model's own tag for the language that was asked for."""
    if not asked:
        return None
    manifest, tag = folder.manifest, normalized_tag(asked)
    known = manifest.languages_of(side)
    if len(matching := matching_tags(tag, known)) == 1:
        return matching[0]
    if not manifest.directions:
        raise UsageError(f"{folder.path} translates only {' to '.join(manifest.languages)}; drop {option} {tag}")
    raise UsageError(f"{folder.path} has not learnt {option} {tag}; choose from {', '.join(known)}")


def _default_tag(folder: ModelFolder, side: int, option: str, other: str | None, must_be_sure: bool) -> str:
    """The default language of this side, unless that was named for the other side."""
    known = folder.manifest.languages_of(side)
    choices = [tag for tag in known if tag != other] or known
    if len(choices) > 1 and choices[0] != known[0] and must_be_sure:
        raise UsageError(f"{folder.path} has several languages; add {option} {' or '.join(choices)}")
    return choices[0]
