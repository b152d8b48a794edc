from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.errors import JobError, UsageError
from mtkit.streams import Report, Source
from mtkit.streams.files import atomic, check_outputs, write_text
from mtkit.streams.replay import replayable

if TYPE_CHECKING:
    from mtkit.lexicon.mapping import Mapping

WordPairs = list[tuple[str, str]]
FILES = SOURCE, TARGET, DICTIONARY, REPORT = "source.vec", "target.vec", "dictionary.tsv", "report.json"


def embed_map(
    source: Annotated[str, Argument(metavar="SOURCE", help="One language's vectors, as .vec or fastText .bin.")],
    target: Annotated[str, Argument(metavar="TARGET", help="The other language's.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder for mapped vectors and a dictionary.")
    ],
    start: Annotated[
        Literal["auto", "identical", "unsupervised"],
        Option(help="Start from words spelt alike, from the vectors alone, or from whichever works better."),
    ] = "auto",
    dictionary: Annotated[str | None, Option(metavar="FILE", help="Start from these word pairs.")] = None,
    test: Annotated[str | None, Option(metavar="FILE", help="Give precision at 1 on these word pairs.")] = None,
    text: Annotated[
        bool, Option("--text", help="SOURCE and TARGET are tokenised texts; far better for small ones.")
    ] = False,
    lowercase: Annotated[bool, Option("--lowercase", help="With --text: lower-case it first.")] = False,
    spelling: Annotated[
        bool, Option("--spelling/--no-spelling", help="In the dictionary, favour words that are spelt alike.")
    ] = True,
    max_words: Annotated[int, Option(metavar="N", min=2, help="Read only the first vectors of each file.")] = 200_000,
    entries: Annotated[int, Option(metavar="N", min=1, help="Translate so many of the commonest words.")] = 20_000,
    seed: o.Seed = 1,
    report: o.ReportFile = None,
    jobs: o.IgnoredJobs = None,
    quiet: o.Quiet = False,
) -> None:
    """Map two languages' word vectors into one space, and induce a dictionary. A failed mapping gives status 1.

    \b
    Examples:
      mtkit embed-map fr.vec en.vec -o mapped --test fr-en.txt
      mtkit embed-map --text tokens.fr tokens.en --lowercase -o mapped
    """
    from mtkit.lexicon import dictionaries, induction, mapping
    from mtkit.lexicon.vectors import Vectors
    from mtkit.lexicon.word2vec import Tokens

    if text and (dictionary or start != "auto"):
        raise UsageError("--text chooses its own start; for another, make vectors with `mtkit embed-train` first")
    if lowercase and not text:
        raise UsageError("--lowercase is for --text; lower-case vectors with `mtkit embed-train --lowercase`")
    _check(output, report, [file for file in (source, target, dictionary, test) if file])
    known, gold = (
        dictionaries.read_dictionary(Source(file, columns=1)) if file else None for file in (dictionary, test)
    )
    with Bar("embed-map", enabled=not quiet) as bar:

        def on_progress(status: str) -> None:
            bar.update(0, status)

        if text:
            with replayable(Source(source, columns=1)) as a, replayable(Source(target, columns=1)) as b:
                mapped = induction.induce(Tokens(a, lowercase), Tokens(b, lowercase), seed, on_progress=on_progress)
            sizes = [len(mapped.source), len(mapped.target)]
        else:
            sides = Vectors.load(source, max_words), Vectors.load(target, max_words)
            sizes, sides = list(map(len, sides)), (sides[0].savable(), sides[1].savable())
            if gold:
                dictionaries.testable(*sides, gold)
            mapped = mapping.map_vectors(*sides, start, dictionary=known, seed=seed, on_progress=on_progress)
        on_progress("writing")
        found = dictionaries.translations(mapped.source, mapped.target, mapped.source.words[:entries], spelling)
        words = len(mapped.source) + len(mapped.target)
        result = Report(sum(sizes), words, details=mapped.summary())
        if result.read > words:
            result.dropped["space-in-word"] = result.read - words
        result.settings = {"input": [source, target], "start": start, "dictionary": dictionary, "text": text}
        result.settings |= {"lowercase": lowercase, "spelling": spelling, "max_words": max_words, "seed": seed}
        verdict = "failed" if mapped.verdict.failed else "worked"
        result.notes.append(f"the mapping from {mapped.start} has {verdict}; {len(found):,} words are translated")
        if not text and max_words in sizes:
            result.notes.append(f"only the first {max_words:,} vectors of a file were read; --max-words reads more")
        if gold:
            _test(result, mapped, gold, known or [], spelling)
        with atomic(output) as draft:
            draft.mkdir()
            mapped.source.save(draft / SOURCE)
            mapped.target.save(draft / TARGET)
            lines = (f"{word}\t{translation}\t{score:.3f}\n" for word, (translation, score) in found.items())
            write_text(draft / DICTIONARY, "".join(lines))
            result.save(draft / REPORT)
    o.conclude("embed-map", result, report, quiet)
    if mapped.verdict.failed:
        raise JobError(
            f"the mapping fits hardly better than one from a random start, so do not trust {output}; "
            f"give more text, or more alike{'' if text else '; or try --dictionary, or --text on the texts themselves'}"
        )


def _test(result: Report, mapped: "Mapping", gold: WordPairs, known: WordPairs, spelling: bool) -> None:
    from mtkit.lexicon.dictionaries import precision_at_1

    plain = precision_at_1(mapped.source, mapped.target, gold, spelling=False)
    score = precision_at_1(mapped.source, mapped.target, gold) if spelling else plain
    seen = len({word for word, _ in gold} & {word for word, _ in known})
    result.details["test"] = score._asdict() | {"by_vectors_alone": plain.precision, "also_in_dictionary": seen}
    result.notes.append(
        f"precision at 1: {score.precision:.1f}% of {score.words:,} test words ({score.coverage:.0%} of all)"
        + f"; {plain.precision:.1f}% by the vectors alone" * spelling
    )
    if seen:
        result.notes.append(f"{seen:,} test words are in --dictionary too, which flatters the score")


def _check(output: Path, report: Path | None, inputs: list[str]) -> None:
    """The folder is replaced whole, so it must hold nothing but an earlier mapping."""
    o.check_one_stdin(inputs)
    if output.exists() and not (output.is_dir() and all(entry.name in FILES for entry in output.iterdir())):
        raise UsageError(f"{output} exists and is not an earlier mapping; give -o a new folder")
    if output.resolve() == Path.cwd() or not output.resolve().parent.is_dir():
        raise UsageError(f"cannot make the folder {output}; give -o a new folder within one that exists")
    if report and report.resolve().is_relative_to(output.resolve()):
        raise UsageError(
            f"the folder gets a report of its own, {output / REPORT}; drop --report, or point it elsewhere"
        )
    check_outputs([report, *(output / name for name in FILES if output.exists())], inputs)
