import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.display.progress import Bar, print_message
from mtkit.errors import UsageError
from mtkit.evaluation import tables, texts
from mtkit.evaluation.evaluator import Evaluator, ScoreOptions
from mtkit.evaluation.piped import has_piped_data, is_ended_pipe
from mtkit.evaluation.scoring import Resampling
from mtkit.evaluation.significance import SEED
from mtkit.streams import Source
from mtkit.streams.files import check_outputs, write_text

if TYPE_CHECKING:
    from mtkit.external.comet.model import CometModel


def score(
    reference: Annotated[str | None, Argument(metavar="REF", help="The reference translations, one a line.")] = None,
    hypotheses: Annotated[
        list[str] | None,
        Argument(metavar="[HYP ...]", help="One file for each system; with piped translations, more references."),
    ] = None,
    ref: Annotated[
        list[str] | None, Option("--ref", "-r", metavar="FILE", help="An additional reference; repeatable.")
    ] = None,
    lang: Annotated[
        str | None, Option("--lang", "-l", metavar="LANG", help="The target language: it picks BLEU's tokeniser.")
    ] = None,
    metrics: Annotated[
        list[str] | None,
        Option("--metrics", "-m", metavar="LIST", help="Some of bleu,chrf,ter (the default), chrf++ and comet."),
    ] = None,
    comet: Annotated[
        str | None,
        Option(metavar="MODEL", help="Add COMET by this hub name or checkpoint; -m comet uses Unbabel/wmt22-comet-da."),
    ] = None,
    comet_precision: Annotated[
        str | None,
        Option(metavar="TYPE", help="float16 (the default, as in comet-score), or float32, which is faster on a CPU."),
    ] = None,
    no_reference: Annotated[
        bool, Option("--no-reference", help="Every file is a system; for a reference-free COMET model.")
    ] = False,
    tokenize: Annotated[
        str | None, Option(metavar="NAME", help="BLEU's tokeniser: 13a, intl, zh, char, none, ja-mecab, ...")
    ] = None,
    lowercase: Annotated[bool, Option("--lowercase", "-lc", help="Ignore case in BLEU and chrF.")] = False,
    chrf_beta: Annotated[float, Option(metavar="B", help="chrF's beta: the weight of recall.")] = 2,
    chrf_word_order: Annotated[
        int, Option(metavar="N", min=0, max=10, help="chrF's word n-gram order; 2 gives chrF++.")
    ] = 0,
    ter_case_sensitive: Annotated[bool, Option("--ter-case-sensitive", help="Make TER case-sensitive.")] = False,
    ter_normalized: Annotated[bool, Option("--ter-normalized", help="Split off punctuation in TER.")] = False,
    ter_asian: Annotated[bool, Option("--ter-asian", help="In TER, also split Chinese characters.")] = False,
    confidence: Annotated[bool, Option("--confidence", help="Add 95% confidence intervals.")] = False,
    paired_bs: Annotated[
        bool, Option("--paired-bs", help="Test each system against the first by paired bootstrap.")
    ] = False,
    paired_ar: Annotated[
        bool, Option("--paired-ar", help="Test each system against the first by approximate randomisation.")
    ] = False,
    samples: Annotated[
        int | None, Option(metavar="N", min=2, max=10**6, help="By default 1,000 resamples, or 10,000 trials.")
    ] = None,
    seed: o.Seed = SEED,
    seen: Annotated[
        list[str] | None,
        Option(
            metavar="CORPUS",
            help="Training data; test lines that are not in it are also scored separately. Repeatable.",
        ),
    ] = None,
    source: Annotated[
        str | None,
        Option(metavar="FILE", help="The source text, for COMET and the share of placeholders, tags and numbers kept."),
    ] = None,
    glossary: Annotated[
        str | None, Option(metavar="FILE", help="With --source: adds the share of its terms that are used.")
    ] = None,
    resegment: Annotated[
        bool, Option("--resegment", help="First resegment each system's text into the reference's lines.")
    ] = False,
    wrong_language: Annotated[
        bool, Option("--wrong-language", help="Add the share of lines that are not in the language of --lang.")
    ] = False,
    sentences: Annotated[
        bool, Option("--sentences", "--sentence-level", help="Write a line of scores for each sentence.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Write a list with one object for each system.")] = False,
    score_only: Annotated[bool, Option("--score-only", "-b", help="Write the numbers alone.")] = False,
    width: Annotated[
        int | None,
        Option("--width", "-w", metavar="N", min=0, max=15, help="Decimal places: by default 1, and 4 for COMET."),
    ] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a page that compares the systems.")] = None,
    encoding: o.Encoding = None,
    columns: Annotated[
        int | None, Option(metavar="1", min=1, max=1, help="Read tabs as spaces, even if most lines have one.")
    ] = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show only warnings.")] = False,
) -> None:
    """Score translations by BLEU, chrF and TER, with sacreBLEU's numbers and signatures, and by COMET.

    \b
    Examples:
      mtkit translate model < test.fr | mtkit score test.en
      mtkit score test.zh old.zh new.zh --lang zh --paired-bs --html compare.html
      mtkit score test.en out.en --seen train.tsv --source test.fr
      mtkit score test.en old.en new.en -m bleu,comet --source test.fr --paired-bs
    """
    if paired_bs and paired_ar:
        raise UsageError("--paired-bs and --paired-ar are two ways to test the same thing; choose one")
    if score_only and as_json:
        raise UsageError("--score-only and --json are two forms of output; choose one")
    numbers_only = (score_only or (sentences and not as_json)) and not html
    if numbers_only and (confidence or paired_bs or paired_ar or seen or wrong_language):
        raise UsageError("--score-only cannot show intervals, tests or --seen; use the table or --json")
    options = ScoreOptions(
        lang=lang,
        metrics=metrics,
        comet=comet,
        comet_precision=comet_precision,
        tokenize=tokenize,
        lowercase=lowercase,
        chrf_beta=chrf_beta,
        chrf_word_order=chrf_word_order,
        ter_case_sensitive=ter_case_sensitive,
        ter_normalized=ter_normalized,
        ter_asian=ter_asian,
        resegment=resegment,
        wrong_language=wrong_language,
        glossary=glossary,
    )
    evaluator = Evaluator(options)

    warnings: list[str] = []
    named, more_references = [] if reference is None else [reference, *(hypotheses or ())], ref or []
    other_files = [*(seen or ()), *([source] if source else [])]
    if no_reference and more_references:
        raise UsageError("--no-reference and --ref contradict each other; choose one")
    if not (named or evaluator.comet):
        raise UsageError(
            "no reference is named; write `mtkit score REF HYP`, or pipe translations to `mtkit score REF`"
        )
    evaluator.check_inputs(has_references=bool(named or more_references) and not no_reference, has_source=bool(source))
    _check_files([*named, *more_references, *other_files], html)
    check_outputs([html], [glossary, *(evaluator.comet.files if evaluator.comet else ())])
    if evaluator.comet and evaluator.can_score_without_reference and len(named) == 1 and not (no_reference or ref):
        no_reference = _is_system(named[0], evaluator.comet, warnings.append)
    if no_reference or not named:
        reference_files, system_files = more_references, named or ["-"]
    else:
        reference_files, system_files = [named[0], *more_references], named[1:] or ["-"]
    files = [*reference_files, *system_files, *other_files]
    _check_standard_input(files)
    if reference_files and not any(map(_is_standard_input, files)) and has_piped_data(named[0], warnings.append):
        reference_files = [*named, *more_references]  # as in sacreBLEU
        system_files = ["-"]
        if not quiet:
            print_message("score", [f"scoring standard input against {len(reference_files)} references"])
    if evaluator.comet and "-" in system_files:
        evaluator.comet.check_installed()
    paired: Literal["bs", "ar"] | None = None
    if paired_ar:
        paired = "ar"
    elif paired_bs or (html and len(system_files) > 1):
        paired = "bs"

    def read(name: str) -> texts.Named:
        return texts.read(name, encoding, allow_tabs=bool(columns))

    references = list(map(read, reference_files))
    source_text = read(source) if source else None
    outputs = list(map(read, system_files))
    with Bar("score", 1, enabled=not quiet) as bar:
        result = evaluator.evaluate(
            outputs,
            references,
            source_text,
            resampling=Resampling(confidence or bool(html), paired, samples, seed),
            seen=[Source(file, encoding=encoding) for file in seen or ()],
            on_progress=bar.update,
        )
    warnings += result.warnings
    print_message("score", [f"warning: {warning}" for warning in warnings])

    if html:
        from mtkit.evaluation.comparison import comparison_page

        write_text(html, comparison_page(result.systems, references, source_text, result.seen, warnings + result.notes))
    if as_json:
        lines = [json.dumps(tables.as_json(result.systems, result.seen, sentences, warnings + result.notes), indent=2)]
    elif sentences:
        lines = list(tables.as_sentences(result.systems, width))
    elif score_only:
        lines = list(tables.as_numbers(result.systems, width))
    else:
        lines = [*tables.as_text(result.systems, result.seen, width), *result.notes]
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())


def _check_files(files: list[str], html: Path | None) -> None:
    """Refuse mistakes now, rather than after waiting for a translation to arrive."""
    for file in files:
        Source(file)
    check_outputs([html], files)


def _check_standard_input(files: list[str]) -> None:
    o.check_one_stdin(files)
    if "-" in files and sys.stdin and sys.stdin.isatty():
        raise UsageError("no translations to score; name their file after the reference, or pipe them in")


def _is_system(file: str, model: "CometModel", warn: Callable[[str], None]) -> bool:
    """Is the only file a system to score without a reference, rather than the reference for standard input?"""
    if not _is_standard_input(file) and has_piped_data(file, warn):
        return False
    with model:
        if model.info.needs_reference:
            return False
    if is_ended_pipe():
        raise UsageError(f"no translations came on standard input; to score {file} itself, add --no-reference")
    return True


def _is_standard_input(file: str) -> bool:
    return file in ("-", "/dev/stdin", "/dev/fd/0")
