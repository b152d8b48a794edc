"""End a run that was stopped, with the best model that it has reached. The training data is not needed."""

from pathlib import Path

from mtkit.errors import UsageError
from mtkit.models.folder import ModelFolder
from mtkit.recipes.job import OnProgress, ResumableJob, no_progress
from mtkit.recipes.training.preparation import encoded_data
from mtkit.recipes.training.recipe import finish_from_checkpoint
from mtkit.streams import Report
from mtkit.streams.files import try_remove


def finish(path: Path, on_progress: OnProgress = no_progress, python: Path | None = None) -> Report:
    """`python` is the user's own environment for a toolkit."""
    ModelFolder.open(path)  # so that a wrong name is not made into a folder
    with ResumableJob.open(path) as job:
        folder = ModelFolder.open(path)
        if folder.manifest.finished and not encoded_data(folder).exists():
            return Report(notes=[f"{path} is already trained"])
        if not folder.can_finish_alone:
            raise UsageError(f"{path} needs the inputs of the command that began it; {folder.how_to_finish()}")
        if folder.manifest.job.recipe == "unsupervised":
            from mtkit.recipes.unsupervised.recipe import finish_from_best_stage

            report = finish_from_best_stage(job, folder)
        elif folder.manifest.job.recipe == "rounds":
            from mtkit.recipes.rounds import finish_from_best_round

            report = finish_from_best_round(job, folder, on_progress, python)
        else:
            return finish_from_checkpoint(folder, on_progress, python)
        try_remove(folder.work)
    return report
