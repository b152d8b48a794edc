"""End a run that was stopped, with the best model that it has reached. The training data is not needed."""

from pathlib import Path

from mtkit.errors import UsageError
from mtkit.models.folder import ModelFolder, try_remove
from mtkit.recipes.training import home
from mtkit.recipes.training.recipe import Watcher, finish_from_checkpoint
from mtkit.streams import Report


def finish(path: Path, on_progress: Watcher = lambda share, status: None, python: Path | None = None) -> Report:
    """`python` is the user's own environment for a toolkit."""
    ModelFolder.open(path)  # so that a wrong name is not made into a folder
    with home.claim(path):
        folder = ModelFolder.open(path)
        if folder.manifest.finished and not (folder.work / "data").exists():
            return Report(notes=[f"{path} is already trained"])
        if not folder.finishes_alone:
            raise UsageError(f"{path} needs the inputs of the command that began it; {folder.how_to_finish()}")
        method = folder.manifest.origin.get("job", {}).get("method") or {}
        if "unsupervised" in method:
            from mtkit.recipes.unsupervised.recipe import finish_from_best_stage

            report = finish_from_best_stage(folder)
        elif "rounds" in method:
            from mtkit.recipes.rounds import finish_from_best_round

            report = finish_from_best_round(folder, on_progress, python)
        else:
            return finish_from_checkpoint(folder, on_progress, python)
        try_remove(folder.work)
    return report
