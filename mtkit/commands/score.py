import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.display.progress import Bar, say
from mtkit.errors import UsageError
from mtkit.evaluation import tables, texts
from mtkit.evaluation.metrics import Bleu, Chrf, Metric, Ter
from mtkit.evaluation.piped import has_piped_data
from mtkit.evaluation.scoring import Resampling, System, bleu_warnings, score_systems
from mtkit.evaluation.seen import find_seen
from mtkit.evaluation.significance import SEED
from mtkit.streams import Source
from mtkit.streams.files import check_outputs, write_text
from mtkit.text.languages import known_code, language_code

TER_NOTE = "TER takes text between spaces for a word; --ter-asian makes each Chinese character one"


def score(
    reference: Annotated[str, Argument(metavar="REF", help="The reference translations, one a line.")],
    hypotheses: Annotated[
        list[str] | None,
        Argument(metavar="[HYP ...]", help="One file for each system; with piped translations, more references."),
    ] = None,
    ref: Annotated[
        list[str] | None, Option("--ref", "-r", metavar="FILE", help="A further reference; repeatable.")
    ] = None,
    lang: Annotated[
        str | None, Option("--lang", "-l", metavar="LANG", help="The target language: it picks BLEU's tokeniser.")
    ] = None,
    metrics: Annotated[
        list[str] | None,
        Option("--metrics", "-m", metavar="LIST", help="Some of bleu,chrf,ter (the default); or chrf++ for chrf."),
    ] = None,
    tokenize: Annotated[
        str | None, Option(metavar="NAME", help="BLEU's tokeniser: 13a, intl, zh, char, none, ja-mecab, ...")
    ] = None,
    lowercase: Annotated[bool, Option("--lowercase", "-lc", help="Ignore case in BLEU and chrF.")] = False,
    chrf_beta: Annotated[float, Option(metavar="B", help="The weight of recall in chrF.")] = 2,
    chrf_word_order: Annotated[int, Option(metavar="N", min=0, max=10, help="2 gives chrF++.")] = 0,
    ter_case_sensitive: Annotated[bool, Option("--ter-case-sensitive", help="Let case count in TER.")] = False,
    ter_normalized: Annotated[bool, Option("--ter-normalized", help="Split off punctuation in TER.")] = False,
    ter_asian: Annotated[bool, Option("--ter-asian", help="Split off Chinese characters too.")] = False,
    confidence: Annotated[bool, Option("--confidence", help="Add 95% confidence intervals.")] = False,
    paired_bs: Annotated[
        bool, Option("--paired-bs", help="Test each system against the first by paired bootstrap.")
    ] = False,
    paired_ar: Annotated[bool, Option("--paired-ar", help="The same by approximate randomisation.")] = False,
    samples: Annotated[
        int | None, Option(metavar="N", min=2, max=10**6, help="By default 1,000 resamples, or 10,000 trials.")
    ] = None,
    seed: o.Seed = SEED,
    seen: Annotated[
        list[str] | None,
        Option(metavar="CORPUS", help="Training data; the test lines that it lacks are scored apart. Repeatable."),
    ] = None,
    source: Annotated[
        str | None, Option(metavar="FILE", help="The test set's source side, for --seen and --html.")
    ] = None,
    resegment: Annotated[
        bool, Option("--resegment", help="First cut each system's text into the reference's lines.")
    ] = False,
    wrong_language: Annotated[
        bool, Option("--wrong-language", help="Add the share of lines that are not in the language of --lang.")
    ] = False,
    sentences: Annotated[
        bool, Option("--sentences", "--sentence-level", help="Write a line of scores for each sentence.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Write a list with one object for each system.")] = False,
    score_only: Annotated[bool, Option("--score-only", "-b", help="Write the numbers alone.")] = False,
    width: Annotated[int, Option("--width", "-w", metavar="N", min=0, max=15, help="Decimal places.")] = 1,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a page that compares the systems.")] = None,
    encoding: o.Encoding = None,
    columns: Annotated[
        int | None, Option(metavar="1", min=1, max=1, help="Read tabs as spaces, even if most lines have one.")
    ] = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show only warnings.")] = False,
) -> None:
    """Score translations by BLEU, chrF and TER, with sacreBLEU's numbers and signatures.

    \b
    Examples:
      mtkit translate model < test.fr | mtkit score test.en
      mtkit score test.zh old.zh new.zh --lang zh --paired-bs --html compare.html
      mtkit score test.en out.en --seen train.tsv --source test.fr
    """
    reference_files, system_files = [reference, *(ref or ())], hypotheses or ["-"]
    files = [*reference_files, *system_files, *(seen or ()), *([source] if source else [])]
    _check_files(files, html)
    if paired_bs and paired_ar:
        raise UsageError("--paired-bs and --paired-ar are two ways to test the same thing; choose one")
    if score_only and as_json:
        raise UsageError("--score-only and --json are two forms of output; choose one")
    if wrong_language and not lang:
        raise UsageError("--wrong-language needs to know the right one; add --lang")
    extras = seen or wrong_language
    if (score_only or (sentences and not as_json)) and not html and (confidence or paired_bs or paired_ar or extras):
        raise UsageError("bare numbers leave no room for intervals, tests or --seen; use the table or --json")

    bleu = Bleu(_target_language(lang), tokenize, lowercase)
    ter = Ter(ter_case_sensitive, ter_normalized, ter_asian)
    known: dict[str, Metric] = {"bleu": bleu, "chrf": Chrf(chrf_beta, chrf_word_order, lowercase), "ter": ter}
    chosen = _choose(metrics or list(known), {**known, "chrf++": Chrf(chrf_beta, 2, lowercase)})

    warnings: list[str] = []
    if not any(map(_is_standard_input, files)) and has_piped_data(warnings.append):
        reference_files, system_files = [reference, *system_files, *(ref or ())], ["-"]  # as in sacreBLEU
        if not quiet:
            say("score", [f"scoring standard input against {len(reference_files)} references"])
    paired_bs |= bool(html) and len(system_files) > 1 and not paired_ar
    resampling = Resampling(confidence or bool(html), "bs" if paired_bs else "ar" if paired_ar else None, samples, seed)

    def read(names: Sequence[str]) -> list[texts.Named]:
        return [texts.read(name, encoding, allow_tabs=bool(columns)) for name in names]

    references, sources, outputs = read(reference_files), read([source] if source else []), read(system_files)
    texts.check_lengths(references[0], sources)
    if bleu in chosen and not (lang or tokenize) and (language := texts.language_of_script(references[0].lines)):
        position, bleu = chosen.index(bleu), Bleu(language, None, lowercase)
        chosen[position] = bleu
    if resegment:
        from mtkit.evaluation.resegment import resegment as cut

        outputs = [cut(output, references[0]) for output in outputs]
    systems = score_systems(outputs, references, chosen, resampling)
    if wrong_language and lang:
        _check_language(systems, language_code(lang))
    overlap = _overlap([*references, *sources], seen, encoding, quiet) if seen else None

    warnings += texts.processing_warnings([*references, *outputs], bleu.tokenize)
    warnings += texts.empty_line_warnings(references, outputs)
    warnings += texts.composition_warnings([*references, *outputs])
    if bleu in chosen:
        warnings += bleu_warnings(systems, references)
    if bleu in chosen and not tokenize:
        warnings += texts.tokenizer_warnings(references[0], bleu.tokenize)
    notes = [TER_NOTE] if ter in chosen and not ter_asian and texts.is_unspaced(references[0].lines) else []
    say("score", [f"warning: {warning}" for warning in warnings])

    if html:
        from mtkit.evaluation.comparison import comparison_page

        page = comparison_page(systems, references, sources[0] if sources else None, overlap, warnings + notes)
        write_text(html, page)
    if as_json:
        lines = [json.dumps(tables.as_json(systems, overlap, sentences, warnings + notes), indent=2)]
    elif sentences:
        lines = list(tables.as_sentences(systems, width))
    elif score_only:
        lines = list(tables.as_numbers(systems, width))
    else:
        lines = [*tables.as_text(systems, overlap, width), *notes]
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())


def _check_files(files: list[str], html: Path | None) -> None:
    """Refuse mistakes now, rather than after waiting for a translation to arrive."""
    o.check_one_stdin(files)
    if "-" in files and sys.stdin and sys.stdin.isatty():
        raise UsageError("no translations to score; name their file after the reference, or pipe them in")
    for file in files:
        Source(file)
    check_outputs([html], files)


def _is_standard_input(file: str) -> bool:
    return file in ("-", "/dev/stdin", "/dev/fd/0")


def _target_language(name: str | None) -> str | None:
    # sacreBLEU takes a pair here, and en-zh would otherwise pass for a kind of English.
    if name and (pair := re.fullmatch(r"\w{2,3}-([a-z]{2})", name)) and known_code(pair[1]):
        import langcodes

        if not langcodes.tag_is_valid(name):
            raise UsageError(f"--lang takes the target language alone; write --lang {pair[1]}")
    return language_code(name) if name else None


def _check_language(systems: list[System], language: str) -> None:
    from mtkit.evaluation.language import wrong_language

    for system in systems:
        system.wrong_language = wrong_language(system.lines, language)
        if system.wrong_language is None:
            raise UsageError(f"the built-in identifier does not know {language}; drop --wrong-language")


def _choose(lists: list[str], known: dict[str, Metric]) -> list[Metric]:
    names = list(dict.fromkeys(name.strip() for name in ",".join(lists).lower().split(",")))
    for name in names:
        if name not in known:
            raise UsageError(f"unknown metric {name!r}; choose from {', '.join(known)}")
    if "chrf" in names and "chrf++" in names:
        raise UsageError("chrf and chrf++ are two settings of one metric; run once for each")
    return [known[name] for name in names]


def _overlap(test_set: list[texts.Named], files: list[str], encoding: str | None, quiet: bool) -> np.ndarray:
    corpora = [Source(file, encoding=encoding) for file in files]
    with Bar("score --seen", sum(corpus.size or 0 for corpus in corpora), enabled=not quiet) as bar:
        return find_seen(
            [lines for _, lines in test_set],
            corpora,
            lambda records: bar.update(sum(corpus.position for corpus in corpora), f"{records:,} read"),
        )
