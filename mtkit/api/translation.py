"""`load` and `backtranslate`."""

import os
from collections.abc import Mapping, Sequence

from mtkit.api.corpus import Data, as_paths, as_source
from mtkit.api.feedback import OnProgress, log_report
from mtkit.arguments import type_checked
from mtkit.errors import UsageError
from mtkit.inference.arguments import check_sampling
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.remote_options import RemoteOptions, remote_options
from mtkit.inference.translator import Translator
from mtkit.streams import Report
from mtkit.streams.files import FilePath


@type_checked
def load(
    model: FilePath,
    source: str | None = None,
    target: str | None = None,
    *,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    runtime: str = "auto",
    glossary: FilePath | Mapping[str, str] | None = None,
    tm: FilePath | None = None,
    base_url: str | None = None,
    prompt: FilePath | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    journal: bool = True,
) -> Translator:
    """Load a model folder, `hf:ORG/NAME` or a Transformers folder. A multilingual model may need its languages.

    `openai:NAME` is a language model on the server at `base_url`; the arguments from that one on are for it.
    """
    remote = remote_options([model], base_url, prompt, concurrency, timeout, journal)
    translator = Translator(
        os.fspath(model), source, target, _runtime_options(device, precision, threads, runtime, remote)
    )
    translator.check(SearchOptions())  # loads the weights, so that a damaged model fails here
    return translator.with_terminology(glossary, tm)


@type_checked
def backtranslate(
    model: FilePath,
    text: Data,
    *,
    output: FilePath | Sequence[FilePath],
    source: str | None = None,
    target: str | None = None,
    beam: int = 1,
    sample: bool = False,
    top_k: int = SearchOptions.top_k,
    temperature: float = SearchOptions.temperature,
    noise: bool = False,
    tag: bool = False,
    any_language: bool = False,
    split: bool = True,
    protect: bool = True,
    seed: int = SearchOptions.seed,
    batch_size: int | None = None,
    shortlist: bool | None = None,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    runtime: str = "auto",
    base_url: str | None = None,
    prompt: FilePath | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    rejects: FilePath | None = None,
    on_progress: OnProgress | None = None,
) -> Report:
    """Write synthetic pairs for monolingual `text`, which `model` translates from. The same call resumes it.

    The options are those of `mtkit backtranslate`.
    """
    from mtkit.recipes import backtranslation

    check_sampling(sample, top_k, temperature, beam)
    search = SearchOptions(
        beam=beam,
        sample=sample,
        top_k=top_k,
        temperature=temperature,
        seed=seed,
        batch_size=batch_size,
        shortlist=shortlist,
        split=split,
        protect=protect,
    )
    remote = remote_options([model], base_url, prompt, concurrency, timeout)
    step = backtranslation.BackTranslation(
        os.fspath(model),
        search,
        noise=noise,
        tag=tag,
        check_language=not any_language,
        source=source,
        target=target,
        runtime=_runtime_options(device, precision, threads, runtime, remote),
    )
    lines = as_source(text, "text")
    lines.source_only = True
    size = lines.size

    def progress(so_far: Report) -> None:
        # The reader is up to a block ahead of the decoder.
        fraction = lines.position / size * so_far.read / lines.lines_read if size else 0.0
        if on_progress:
            on_progress(min(1.0, fraction), f"{so_far.read:,} lines")

    files = as_paths(output, "output")
    return log_report(backtranslation.backtranslate(step, lines, files, rejects=rejects, progress=progress))


def _runtime_options(
    device: str, precision: str, threads: int | None, runtime: str, remote: RemoteOptions | None
) -> RuntimeOptions:
    if threads is not None and threads < 1:
        raise UsageError(f"--threads must be 1 or more, not {threads}")
    return RuntimeOptions(device=device, precision=precision, threads=threads, runtime=runtime, remote=remote)
