"""Split a stream of paragraphs, or of hard-wrapped lines, into one sentence a line."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice

from mtkit.errors import UsageError
from mtkit.streams import Report, Sink, Source, Workers, ordered_map
from mtkit.streams.block import raise_mmap_threshold
from mtkit.streams.files import FilePath, check_outputs
from mtkit.text.sentences import SentenceSplitter
from mtkit.text.wrapping import unwrapped


def segment_text(
    splitter: SentenceSplitter,
    source: Source,
    output: Sequence[FilePath] = (),
    *,
    unwrap: bool = False,
    paragraphs: bool = False,
    texts: Iterator[str] | None = None,
    workers: Workers = None,
    progress: Callable[[Report], None] = lambda report: None,
) -> Report:
    """With `paragraphs`, write an empty line after each. The report counts lines read and sentences written.

    `texts` are the paragraphs of a source that is not lines of text.
    """
    if unwrap and source.shard:
        raise UsageError("--shard cannot work with --unwrap, as a paragraph may span two shards; drop one of them")
    sink = Sink(*output)
    sink.check(1)
    check_outputs(sink.files, source.files)
    report = Report(settings={"language": splitter.language, "input": list(source.files), "unwrap": unwrap})
    batches = _lines(source, report) if texts is None else _batches(texts, report)
    if unwrap and texts is None:
        joined = unwrapped((line for batch in batches for line in batch), report.repaired)
        batches = iter(lambda: list(islice(joined, 1000)), [])
    raise_mmap_threshold()
    with sink, closing(ordered_map(partial(_split, splitter, paragraphs), batches, workers)) as results:
        for _, (data, count) in results:
            sink.write(data)
            report.written += count
            progress(report)
    return report


def _batches(texts: Iterator[str], report: Report) -> Iterator[list[str]]:
    while batch := list(islice(texts, 1000)):
        report.read += len(batch)
        yield batch


def _lines(source: Source, report: Report) -> Iterator[list[str]]:
    for block in source.blocks():
        if block.columns > 1:
            raise UsageError(
                f"{source.name} has {block.columns} columns, and splitting would misalign them; "
                "give one text, or add --columns 1 if its tabs are only white space"
            )
        lines = block.data.decode().replace("\t", " ").split("\n")[:-1]
        report.read += len(lines)
        report.dropped["empty"] += sum(not line or line.isspace() for line in lines)
        yield lines


def _split(splitter: SentenceSplitter, keep_paragraphs: bool, paragraphs: list[str]) -> tuple[bytes, int]:
    found = [sentences for sentences in map(splitter, paragraphs) if sentences]
    ending = "\n\n" if keep_paragraphs else "\n"
    return "".join(["\n".join(sentences) + ending for sentences in found]).encode(), sum(map(len, found))
