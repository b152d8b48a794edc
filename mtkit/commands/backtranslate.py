from pathlib import Path
from sys import stdout
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import models as m
from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.inference.arguments import check_sampling
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.remote_options import remote_options
from mtkit.inference.translator import WINDOW
from mtkit.recipes import backtranslation
from mtkit.streams import Report
from mtkit.streams.files import check_outputs


def backtranslate(
    model: Annotated[
        str, Argument(metavar="MODEL", help="The reverse model, which translates from the text's language.")
    ],
    files: o.Input = None,
    from_: m.From = None,
    to: m.To = None,
    beam: m.Beam = 1,
    sample: m.Sample = False,
    top_k: m.TopK = SearchOptions.top_k,
    temperature: m.Temperature = SearchOptions.temperature,
    noise: Annotated[bool, Option("--noise", help="Drop, blank and shuffle some words of each output.")] = False,
    tag: Annotated[
        bool, Option("--tag", help="Start each output with <bt>, which `train` treats as one token.")
    ] = False,
    any_language: Annotated[bool, Option("--any-language", help="Keep text that looks like another language.")] = False,
    no_split: Annotated[bool, Option("--no-split", help="Do not split lines into sentences.")] = False,
    no_protect: Annotated[
        bool, Option("--no-protect", help="Do not normalise the input, protect its spans, or check the output.")
    ] = False,
    seed: o.Seed = SearchOptions.seed,
    batch_size: m.BatchSize = None,
    shortlist: m.Shortlist = None,
    precision: m.Precision = RuntimeOptions.precision,
    device: m.Device = RuntimeOptions.device,
    runtime_name: m.RuntimeName = RuntimeOptions.runtime,
    base_url: o.BaseUrl = None,
    prompt: o.PromptFile = None,
    concurrency: o.Concurrency = None,
    timeout: o.Timeout = None,
    output: o.Output = None,
    report: o.ReportFile = None,
    rejects: o.Rejects = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    shard: o.Shard = None,
    quiet: o.Quiet = False,
) -> None:
    """Turn target-language text into pairs: synthetic source, TAB, real target.

    With -o, the same command continues a run that was stopped.

    \b
    Example:
      mtkit backtranslate en-fr-model news.en -o synthetic.fr-en.tsv
    """
    check_sampling(sample, top_k, temperature, beam)
    source = o.open_source(files, encoding, columns, shard, WINDOW, source_only=True)
    check_outputs([*(output or ["-"]), rejects, report], [*source.files, prompt, *m.files_of(Path(model))])
    search = SearchOptions(
        beam=beam,
        sample=sample,
        top_k=top_k,
        temperature=temperature,
        seed=seed,
        batch_size=batch_size,
        shortlist=shortlist,
        split=not no_split,
        protect=not no_protect,
    )
    m.check_language_model(model, beam, cluster=cluster)
    remote = remote_options([model], base_url, prompt, concurrency, timeout)
    runtime = RuntimeOptions(device=device, precision=precision, threads=jobs, runtime=runtime_name, remote=remote)
    step = backtranslation.BackTranslation(
        model, search, noise=noise, tag=tag, check_language=not any_language, source=from_, target=to, runtime=runtime
    )
    shown = not quiet and bool(output or not stdout.isatty())
    with o.connected(cluster) as pool, Bar("backtranslate", source.size, enabled=shown) as bar:

        def show(so_far: Report) -> None:
            # The reader is up to a block ahead, which is minutes of work.
            bar.update(source.position * so_far.read / source.lines_read, f"{so_far.read:,} lines")

        result = backtranslation.backtranslate(step, source, output or (), rejects=rejects, cluster=pool, progress=show)
    o.conclude("backtranslate", result, report, quiet)
