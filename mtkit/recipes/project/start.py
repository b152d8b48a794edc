"""Write a new project's files."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from mtkit import backends
from mtkit.backends import check_capabilities, get_backend
from mtkit.errors import UsageError
from mtkit.models.capabilities import Capability
from mtkit.streams.files import FilePath, write_text
from mtkit.text.languages import language_code

RAW = {
    "general": "pairs of any kind (needed)",
    "domain": "pairs of your domain, to fine-tune on",
    "mono": "text in the target language, to back-translate",
    "test": "your own test pairs",
}


def start_project(folder: FilePath, languages: Sequence[str], backend: str = backends.AUTO) -> None:
    """Write a Makefile and its config.mk into `folder`, and make the folders for raw data. Nothing is replaced."""
    if len(languages) != 2 or len(set(map(language_code, languages))) != 2:
        raise UsageError("--langs takes two different languages, the source first, as in --langs fr,en")
    check_capabilities(get_backend(backend), frozenset({Capability.TRAIN}))
    project_dir = Path(folder)
    template = files(__package__) / "template"
    config = (template / "config.mk").read_text().format(source=languages[0], target=languages[1], backend=backend)
    texts = {project_dir / "config.mk": config, project_dir / "Makefile": (template / "Makefile").read_text()}
    # make would read either of these instead of ours.
    for path in [project_dir / "GNUmakefile", project_dir / "makefile", *texts]:
        if path.is_symlink() or (path.exists() and not (path.is_file() and _has_text(path, texts.get(path)))):
            raise UsageError(f"{path} exists already, and nothing was changed; move it away, or name a new folder")
    for name in RAW:
        (project_dir / "raw" / name).mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        if not path.exists():
            write_text(path, text)


def _has_text(path: Path, text: str | None) -> bool:
    return text is not None and path.read_bytes() == text.encode()
