"""Jobs that mtkit 0.1.0 began are recognised and resumed under its rules, so that their data stays the same.

It reduced each language to its bare code, scored dev pairs of any length, and removed a training pair only if both
of its sides equalled those of a held-out pair. Its jobs have no version.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mtkit.models.folder import ModelFolder
from mtkit.recipes.training.request import Request
from mtkit.text.languages import language_code

JOB_VERSION = 2


def stored_identity(folder: ModelFolder | None) -> Mapping[str, Any] | None:
    return folder.manifest.job.identity if folder else None


def is_legacy(stored_job: Mapping[str, Any] | None) -> bool:
    return stored_job is not None and "version" not in stored_job


def as_begun(request: Request, stored_job: Mapping[str, Any] | None) -> Request:
    """The request under the rules of the job that its output folder holds, if it holds one."""
    if not is_legacy(stored_job):
        return replace(request, legacy=False)
    corpora = [
        replace(part, languages=part.languages and (language_code(part.languages[0]), language_code(part.languages[1])))
        for part in request.corpora
    ]
    return replace(request, languages=list(map(language_code, request.languages)), corpora=corpora, legacy=True)


def version_of(request: Request) -> dict[str, int]:
    """The version, as a part of a job's identity."""
    return {} if request.legacy else {"version": JOB_VERSION}


def with_stored_mono(job: dict[str, Any], stored_job: Mapping[str, Any] | None, notes: list[str]) -> dict[str, Any]:
    """Monolingual text is hashed after it is filtered. The filters have changed, so old hashes cannot be compared."""
    if stored_job is None or not is_legacy(stored_job):
        return job
    adopted = dict(job)
    for section, names in (("method", ["mono"]), ("data", ["lines", "held", "tuning"])):
        stored = stored_job.get(section) or {}
        adopted[section] = job[section] | {name: stored[name] for name in names if name in stored}
    if adopted != job:
        notes.append("mtkit 0.1.0 began this job, so the --mono text is taken to be the same as it was then")
    return adopted
