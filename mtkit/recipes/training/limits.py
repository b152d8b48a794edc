"""The --steps and --minutes of a run, compared with those of the earlier runs in its folder."""

from pathlib import Path

from msgspec.structs import asdict

from mtkit.errors import UsageError
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import Limits
from mtkit.recipes.job import USE_NEW_FOLDER
from mtkit.recipes.training.request import Request


def asked(request: Request, folder: ModelFolder) -> Limits:
    if request.steps or request.minutes:
        return Limits(request.steps, request.minutes)
    return Limits(steps=folder.manifest.job.default_steps)


def describe(limits: Limits) -> str:
    return ", ".join(f"{limit:g} {name}" for name, limit in asdict(limits).items() if limit)


def reached(folder: ModelFolder, limits: Limits) -> bool:
    return folder.manifest.finished and folder.manifest.job.finished_limits == limits


def lowered(before: Limits | None, now: Limits) -> str | None:
    """The name of a limit that is new, or lower than it was."""
    for name, old in asdict(before).items() if before else ():
        new = getattr(now, name)
        if new and (not old or new < old):
            return name
    return None


def check(folder: ModelFolder, limits: Limits) -> None:
    """An unfinished job takes any limits. A finished one may be extended, as long as its checkpoint is there."""
    manifest = folder.manifest
    if name := lowered(manifest.job.finished_limits, limits):
        old = getattr(manifest.job.finished_limits, name)
        was = f"--{name} {old:g}" if old else f"no --{name}"
        raise UsageError(f"{folder.path} was finished with {was}, and its budget can only grow; {USE_NEW_FOLDER}")
    if manifest.finished and not reached(folder, limits) and not folder.work.is_dir():
        raise UsageError(f"{folder.work} is gone, so training cannot continue; use --parent {folder.path} and a new -o")
    folder.verify(folder.preprocessing)
    if reached(folder, limits):  # otherwise a longer run may have been stopped while it replaced these files
        exports = (folder.path / artifact.path for artifact in manifest.artifacts.values())
        folder.verify(*filter(Path.exists, (folder.weights, *exports)))
