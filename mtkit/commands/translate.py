from dataclasses import asdict
from pathlib import Path
from sys import stdin, stdout
from typing import Annotated

from typer import Argument, Option

from mtkit.backends.decoding.stream import translate_stream
from mtkit.backends.interface import Decoding
from mtkit.backends.loading import open_translator
from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.errors import UsageError
from mtkit.streams import Sink
from mtkit.streams.files import check_outputs


def translate(
    model: Annotated[str, Argument(metavar="MODEL", help="A model folder, hf:ORG/NAME, or a Transformers folder.")],
    files: o.Input = None,
    from_: Annotated[
        str | None, Option("--from", metavar="LANG", help="The source language, if the model has several.")
    ] = None,
    to: Annotated[str | None, Option(metavar="LANG", help="The target language, if the model has several.")] = None,
    beam: Annotated[int, Option(metavar="N", min=1, max=256, help="Beam size; 1 is greedy.")] = Decoding.beam,
    length_penalty: Annotated[
        float, Option(metavar="P", help="Divide scores by length to this power; higher favours longer output.")
    ] = Decoding.length_penalty,
    nbest: Annotated[
        int | None, Option(metavar="N", min=1, max=256, help="Write N rows a line: line number, score, translation.")
    ] = None,
    sample: Annotated[bool, Option("--sample", help="Draw translations at random instead of searching.")] = False,
    top_k: Annotated[
        int, Option(metavar="K", min=0, max=2**31 - 1, help="Sample from the K likeliest subwords; 0 is all.")
    ] = Decoding.top_k,
    temperature: Annotated[
        float, Option(metavar="T", help="Sample more boldly above 1, more safely below.")
    ] = Decoding.temperature,
    seed: o.Seed = Decoding.seed,
    batch_size: Annotated[
        int | None, Option(metavar="N", min=1, help="Lines in a batch. By default, it suits their length.")
    ] = None,
    precision: Annotated[
        str, Option(metavar="NAME", help="int8 or float32; on a GPU also float16 or bfloat16.")
    ] = Decoding.precision,
    device: Annotated[str, Option(metavar="NAME", help="cpu, cuda, or auto: a GPU when present.")] = Decoding.device,
    output: o.Output = None,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.Jobs = None,
    quiet: o.Quiet = False,
) -> None:
    """Translate raw text, one line out for each line in. Of pairs, column 1 is translated.

    \b
    Examples:
      mtkit translate model < test.fr > test.out
      echo 'Good morning.' | mtkit translate hf:google-t5/t5-small --to de
    """
    if not sample and (top_k, temperature) != (Decoding.top_k, Decoding.temperature):
        raise UsageError("--top-k and --temperature shape sampling; add --sample")
    decoding = Decoding(
        beam=beam,
        length_penalty=length_penalty,
        nbest=nbest or 1,
        sample=sample,
        top_k=top_k,
        temperature=temperature,
        seed=seed,
        batch_size=batch_size,
        precision=precision,
        device=device,
        threads=jobs,
    )
    if output and len(output) > 1:
        raise UsageError("translations are one column; give -o once")
    source, sink = o.open_source(files, encoding, columns), Sink(*(output or ()))
    check_outputs([*sink.files, report], [*source.files, *_files_of(Path(model))])
    translator = open_translator(model, decoding, from_, to)
    on_screen = (not output and stdout.isatty()) or (not files and stdin.isatty())
    with Bar("translate", source.size, enabled=not quiet and not on_screen) as bar:
        result = translate_stream(
            translator,
            source,
            sink,
            scored=nbest is not None,
            progress=lambda position, lines: bar.update(position, f"{lines:,} lines"),
        )
    result.settings = {"model": model, "from": from_, "to": to, **asdict(decoding)}
    result.settings |= {"input": list(source.files), "encoding": encoding or "utf-8"}
    o.conclude("translate", result, report, quiet)


def _files_of(model: Path) -> list[Path]:
    """What no output may replace."""
    patterns = ("*.json", "*.safetensors", "*.bin", "*.spm", "*.model", "ctranslate2*/*", "preprocessing/*")
    return [file for pattern in patterns for file in model.glob(pattern)]
