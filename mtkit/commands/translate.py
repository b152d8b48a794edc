from dataclasses import replace
from pathlib import Path
from sys import stdin, stdout
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import models as m
from mtkit.commands import options as o
from mtkit.commands import translate_files
from mtkit.display.progress import Bar, print_message
from mtkit.errors import UsageError
from mtkit.inference.arguments import check_sampling
from mtkit.inference.options import RuntimeOptions, SearchOptions, reported_options
from mtkit.inference.remote_options import remote_options
from mtkit.inference.stream import translate_stream
from mtkit.inference.translator import WINDOW, Translator
from mtkit.streams import Sink, Source
from mtkit.streams.files import check_outputs

DEFAULT_K = 3
DEFAULT_PAUSE = 2  # seconds


def translate(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A model folder, hf:ORG/NAME, a Transformers folder, or openai:NAME.")
    ],
    files: o.Input = None,
    from_: m.From = None,
    to: m.To = None,
    beam: Annotated[
        int | None,
        Option(metavar="N", min=1, max=256, help="Beam size; 1 is greedy. By default 4, or a distilled model's own."),
    ] = None,
    length_penalty: Annotated[
        float, Option(metavar="P", help="Divide scores by length to this power; higher favours longer output.")
    ] = SearchOptions.length_penalty,
    nbest: Annotated[
        int | None, Option(metavar="N", min=1, max=256, help="Write N rows a line: line number, score, translation.")
    ] = None,
    sample: m.Sample = False,
    top_k: m.TopK = SearchOptions.top_k,
    temperature: m.Temperature = SearchOptions.temperature,
    seed: o.Seed = SearchOptions.seed,
    no_split: Annotated[bool, Option("--no-split", help="Do not split lines into sentences.")] = False,
    no_protect: Annotated[
        bool, Option("--no-protect", help="Do not normalise the input, protect its spans, or check the output.")
    ] = False,
    pattern: Annotated[
        list[str] | None,
        Option("--pattern", metavar="REGEX", help="Also keep what this regular expression matches; repeatable."),
    ] = None,
    glossary: Annotated[
        str | None, Option(metavar="FILE", help="Source terms and the translations that they must get.")
    ] = None,
    tm: Annotated[str | None, Option("--tm", metavar="FILE", help="A translation memory to take matches from.")] = None,
    batch_size: m.BatchSize = None,
    shortlist: m.Shortlist = None,
    precision: m.Precision = RuntimeOptions.precision,
    device: m.Device = RuntimeOptions.device,
    runtime_name: m.RuntimeName = RuntimeOptions.runtime,
    base_url: o.BaseUrl = None,
    prompt: o.PromptFile = None,
    concurrency: o.Concurrency = None,
    timeout: o.Timeout = None,
    live: Annotated[bool, Option("--live", help="Translate a running text word by word, as it arrives.")] = False,
    policy: Annotated[str | None, Option(metavar="NAME", help="Live: wait-k (the default) or local-agreement.")] = None,
    k: Annotated[
        int | None,
        Option("--k", "-k", metavar="N", min=1, help=f"Live: words to wait, or in a chunk. [default: {DEFAULT_K}]"),
    ] = None,
    gamma: Annotated[
        float | None, Option(metavar="G", help="Live: words written for each read. By default, the training data's.")
    ] = None,
    pause: Annotated[
        float | None,
        Option(
            metavar="S", help=f"Live: seconds of silence that end a segment; 0 is never. [default: {DEFAULT_PAUSE}]"
        ),
    ] = None,
    segment_words: Annotated[int | None, Option(metavar="N", min=1, help="Live: maximum words in a segment.")] = None,
    segment_like: Annotated[
        str | None, Option(metavar="FILE", help="Live: learn from these source sentences where one tends to end.")
    ] = None,
    actions: Annotated[
        Path | None, Option(metavar="FILE", help="Live: record the reads and writes, for stream-eval.")
    ] = None,
    output: o.Output = None,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    shard: o.Shard = None,
    quiet: o.Quiet = False,
) -> None:
    """Translate raw text, one line out for each line in. Of pairs, column 1 is translated.

    Each sentence is translated on its own. Placeholders, tags, URLs, emoji and numbers are kept.
    With -o, a PO, XLIFF, SRT, WebVTT, HTML, Markdown or DOCX file keeps its format, and a folder gives a folder.

    \b
    Examples:
      mtkit translate model < test.fr > test.out
      echo 'Good morning.' | mtkit translate hf:google-t5/t5-small --to de
      mtkit translate model manual.docx -o manual.fr.docx
      recogniser | mtkit translate model --live --k 5
    """
    live_options = (policy, k, gamma, pause, segment_words, segment_like, actions)
    if not live and any(value is not None for value in live_options):
        raise UsageError("--policy, --k, --gamma, --pause, --segment-words, --segment-like and --actions need --live")
    if live and (sample or nbest or shortlist or beam not in (None, 1, SearchOptions.beam) or len(files or ()) > 1):
        raise UsageError("--live is greedy, on one text; drop --beam, --nbest, --sample, --shortlist or a file")
    if live and (cluster is not None or shard is not None):
        raise UsageError(
            "--live follows one running text, which cannot be divided among workers; drop --cluster and --shard"
        )
    if live and pattern:
        raise UsageError("--live protects no spans; drop --pattern")
    if (glossary or tm) and (live or no_protect):
        raise UsageError("--glossary and --tm do not work with --live or --no-protect; drop one of them")
    output_files = [name for name in output or () if not Path(name).is_dir()]  # a folder is checked with its input
    check_outputs([*output_files, report], [glossary, tm, prompt, *m.files_of(Path(model))])
    if pause is not None and not 0 <= pause <= 86_400:
        raise UsageError(f"--pause takes seconds from 0 to 86400, not {pause}")
    check_sampling(sample, top_k, temperature)
    search = SearchOptions(
        beam=beam or SearchOptions.beam,
        length_penalty=length_penalty,
        nbest=nbest or 1,
        sample=sample,
        top_k=top_k,
        temperature=temperature,
        seed=seed,
        batch_size=batch_size,
        shortlist=shortlist,
        split=not (no_split or live),
        protect=not (no_protect or live),
        patterns=pattern or (),
    )
    m.check_language_model(model, beam, nbest, cluster)
    remote = remote_options([model], base_url, prompt, concurrency, timeout)
    runtime = RuntimeOptions(device=device, precision=precision, threads=jobs, runtime=runtime_name, remote=remote)
    if output and len(output) > 1:
        raise UsageError("translations are one column; give -o once")
    if translate_files.is_document_job(files, output):
        assert files and output
        unsuited = {"--live": live, "--nbest": nbest, "--columns": columns, "--cluster": cluster, "--shard": shard}
        translator = Translator(model, from_, to, runtime).with_terminology(glossary, tm)
        translate_files.run(
            translator,
            replace(search, beam=beam or translator.default_beam),
            files[0],
            output[0],
            line_options=unsuited,
            settings={"glossary": glossary, "tm": tm},
            encoding=encoding,
            report=report,
            quiet=quiet,
        )
        return
    source = o.open_source(files, encoding, columns, shard, WINDOW, source_only=True)
    sink = Sink(*(output or ()))
    check_outputs([*sink.files, report, actions], [*source.files, segment_like, *m.files_of(Path(model))])
    sink.check(1)
    o.check_one_stdin([*source.files, segment_like or ""])
    translator = Translator(model, from_, to, runtime).with_terminology(glossary, tm)
    search = replace(search, beam=beam or translator.default_beam)
    if live:
        from mtkit.simultaneous.input import read_words
        from mtkit.simultaneous.live import Interpreter, translate_live
        from mtkit.simultaneous.model import load_model

        translator = translator.without_torch()
        loaded = load_model(translator, live=True)
        names = [policy or "wait-k"]
        (chosen,) = loaded.policies(names, [k or DEFAULT_K], gamma)
        examples = Source(segment_like, encoding=encoding) if segment_like else None
        segmenter = loaded.segmenter(examples, segment_words)
        print_message("translate", [] if quiet else loaded.notes(names, gamma))
        words = read_words(source.files[0], loaded.source_unit, DEFAULT_PAUSE if pause is None else pause, encoding)
        result = translate_live(Interpreter(loaded, chosen, segmenter), words, sink, actions)
    else:
        if cluster is None:
            translator.check(search)
        on_screen = (not output and stdout.isatty()) or (not files and stdin.isatty())
        with o.connected(cluster) as pool, Bar("translate", source.size, enabled=not quiet and not on_screen) as bar:
            result = translate_stream(
                translator,
                source,
                sink,
                search,
                scored=nbest is not None,
                cluster=pool,
                progress=lambda position, lines: bar.update(position, f"{lines:,} lines"),
            )
    result.settings = {"model": model, "from": from_, "to": to, **reported_options(search, runtime), **result.settings}
    if cluster is None and not translator.is_remote:
        used = translator.runtime
        result.settings |= {"device": used.device, "precision": used.precision, "runtime": translator.runtime_name}
        if translator.uses_phrase_model and not translator.decoder.gives_probabilities(search):
            result.notes.append(f"decoded with the {translator.folder.manifest.system} model")
        else:
            result.notes.append(f"decoded on {used.device} in {used.precision}")
    result.settings |= {"glossary": glossary, "tm": tm}
    result.settings |= {"input": list(source.files), "encoding": encoding or "utf-8"}
    o.conclude("translate", result, report, quiet)
