from pathlib import Path
from typing import Annotated

from typer import Option

from mtkit.commands import options as o
from mtkit.filters.clean import Clean
from mtkit.streams.files import check_outputs
from mtkit.text.languages import language_code


def clean(
    files: o.Input = None,
    list_rules: Annotated[bool, Option("--list-rules", help="Show every rule, and stop.")] = False,
    skip: Annotated[
        list[str] | None, Option(metavar="RULE", help="Switch rules off. Repeatable, or joined by commas.")
    ] = None,
    max_words: Annotated[int, Option(metavar="N", min=1, help="Maximum number of words on a side.")] = Clean.max_words,
    min_words: Annotated[int, Option(metavar="N", min=0, help="Minimum number of words on a side.")] = Clean.min_words,
    copy_words: Annotated[
        int, Option(metavar="N", min=0, help="Drop untranslated copies of this many words or more.")
    ] = Clean.copy_words,
    max_markup: Annotated[
        float, Option(metavar="SHARE", min=0, max=1, help="Maximum share of a side that is tags.")
    ] = Clean.max_markup,
    loop_repeats: Annotated[
        int, Option(metavar="N", min=4, help="Drop sides that repeat one phrase this many times in a row.")
    ] = Clean.loop_repeats,
    drop_pattern: Annotated[
        list[str] | None, Option(metavar="REGEX", help="Drop records with a side that matches. Repeatable.")
    ] = None,
    normalize_punctuation: Annotated[
        bool, Option("--normalize-punctuation", help="Normalise punctuation as Moses does.")
    ] = False,
    langs: Annotated[
        str, Option(metavar="fr,en", help="Add Moses's punctuation rules for the language of each side.")
    ] = "",
    strip_tags: Annotated[bool, Option("--strip-tags", help="Remove HTML and XML tags.")] = False,
    lowercase: Annotated[bool, Option("--lowercase", help="Write in lower case.")] = False,
    repair_only: Annotated[bool, Option("--repair-only", help="Drop nothing, as a test set needs.")] = False,
    tokenized: Annotated[
        bool, Option("--tokenized", help="The input is tokenised: do not change &apos; or l' eau.")
    ] = False,
    repairs: Annotated[
        Path | None, Option(metavar="FILE", help="Write each repair: line, rule, text before and text after.")
    ] = None,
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
    """Repair text, and drop what cannot be training data. Cleaning twice equals cleaning once.

    \b
    Example:
      mtkit clean crawl.tsv.gz --rejects dropped.tsv > clean.tsv
    """
    step = Clean(
        skip=[name.strip() for names in skip or () for name in names.split(",")],
        max_words=max_words,
        min_words=min_words,
        copy_words=copy_words,
        max_markup=max_markup,
        loop_repeats=loop_repeats,
        drop_patterns=drop_pattern or (),
        normalize_punctuation=normalize_punctuation,
        strip_tags=strip_tags,
        lowercase=lowercase,
        languages=[language_code(name.strip()) for name in langs.split(",") if name],
        repair_only=repair_only,
        tokenized=tokenized,
        repairs_file=repairs,
    )
    if list_rules:
        for rule in step.rules():
            print(f"{rule.name:<15} {rule.action:<7} {'on' if rule.on else 'off':<4} {rule.summary}")
        return
    source = o.open_source(files, encoding, columns, shard)
    if repairs:
        check_outputs([*(output or ["-"]), rejects, report, repairs], source.files)
    o.stream("clean", step, source, output, report=report, rejects=rejects, jobs=jobs, cluster=cluster, quiet=quiet)
