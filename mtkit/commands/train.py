import re
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from mtkit import backends
from mtkit.api.training import check_recipe, run_recipe
from mtkit.backends import get_backend
from mtkit.commands import models as m
from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.errors import UsageError
from mtkit.models.config import read_settings
from mtkit.recipes import training
from mtkit.streams import Source
from mtkit.text.languages import normalized_tag
from mtkit.text.preprocessor import SYNTHETIC
from mtkit.training.presets import PRESETS


@m.on_all_ranks
def train(
    output: m.NewModel,
    words: m.LanguagesAndPairs = None,
    dev: m.Dev = None,
    corpus: Annotated[
        list[str] | None,
        Option(metavar="FILE[,weight=W][,langs=A-B]", help="More pairs, of any direction; repeatable."),
    ] = None,
    synthetic: Annotated[
        list[str] | None, Option(metavar="FILE[,weight=W]", help="Back-translated pairs, to be tagged; repeatable.")
    ] = None,
    mono: Annotated[
        list[str] | None, Option(metavar="LANG=FILE", help="Monolingual text, to be back-translated; repeatable.")
    ] = None,
    rounds: Annotated[
        int | None, Option(metavar="N", min=1, max=100, help="Rounds of back-translation; 1 by default.")
    ] = None,
    bidirectional: Annotated[bool, Option("--bidirectional", help="Train each corpus in both directions.")] = False,
    online: Annotated[
        bool,
        Option("--online-backtranslation", help="With --bidirectional: back-translate half of the pairs on the fly."),
    ] = False,
    unsupervised: Annotated[bool, Option("--unsupervised", help="Learn from --mono text in both languages.")] = False,
    method: Annotated[
        str | None, Option(metavar="NAME", help="With --unsupervised: hybrid (the default) or denoise.")
    ] = None,
    embeddings: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Initialise embeddings from these .vec or fastText vectors; repeatable."),
    ] = None,
    simultaneous: Annotated[
        bool, Option("--simultaneous", help="Train a simultaneous model: multi-path wait-k, for every k.")
    ] = False,
    history: Annotated[
        int | None,
        Option(metavar="WORDS", min=0, help="With --simultaneous: words of context. Column 3 holds document ids."),
    ] = None,
    backend: Annotated[
        str,
        Option(
            metavar="NAME", help="native, phrase, fairseq or opennmt; auto takes the better of the first two, or both."
        ),
    ] = backends.AUTO,
    preset: Annotated[
        str | None, Option(metavar="NAME", help=f"{', '.join(PRESETS)}. By default, chosen for the data and budget.")
    ] = None,
    minutes: m.Minutes = None,
    steps: m.Steps = None,
    seed: o.Seed = 1,
    config: m.Config = None,
    assignments: m.Assignments = None,
    parent: Annotated[
        Path | None, Option(metavar="MODEL", help="Transfer learning: start from this model, of any languages.")
    ] = None,
    python: m.Python = None,
    backend_arg: m.BackendArgs = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the settings and the plan, without training.")] = False,
    finish: Annotated[
        bool, Option("--finish", help="End the stopped run in -o with its best checkpoint; no input is needed.")
    ] = False,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    quiet: o.Quiet = False,
) -> None:
    """Train a translation model on raw pairs. Run the same command again to resume it.

    \b
    Examples:
      mtkit train fr en train.tsv --dev dev.tsv -o model --minutes 10
      mtkit train fr en train.tsv --corpus health.tsv,weight=3 --mono en=news.en -o model
      mtkit train en cs en-cs.tsv --corpus en-de.tsv,langs=en-de --bidirectional -o model
      mtkit train en fr --unsupervised --mono en=news.en --mono fr=news.fr -o model
      mtkit train --finish -o model
    """
    if finish:
        from mtkit.recipes import finishing

        if dry_run:
            raise UsageError("--finish writes the model, and --dry-run writes nothing; drop one of them")
        m.check_report(report, output, [])
        with Bar("train", 1, enabled=not quiet) as bar:
            result = finishing.finish(output, bar.update, python)
        o.conclude("train", result, report, quiet)
        return
    languages, files = m.tags_and_files(words)
    no_main_input = not files and (unsupervised or ((corpus or synthetic) and (not sys.stdin or sys.stdin.isatty())))
    source = None if no_main_input else o.open_source(files, encoding, columns)
    parts = [_part(text, languages, encoding, None) for text in corpus or ()]
    parts += [_part(text, languages, encoding, SYNTHETIC) for text in synthetic or ()]
    texts = [_mono(text, encoding) for text in mono or ()]
    check_recipe(bool(texts), rounds, unsupervised, method)
    for file in embeddings or ():
        Source(file)  # fails now if it cannot be read
    if dry_run and texts:
        raise UsageError("--dry-run shows the plan of one model, and --mono trains several; drop one of them")
    sources = [source, *(part.source for part in parts), *(text for _, text in texts)]
    read = [*(file for source in filter(None, sources) for file in source.files), *(dev or ())]
    o.check_one_stdin(read)
    m.check_report(report, output, [*read, config, *(embeddings or ()), *(m.files_of(parent) if parent else ())])
    switches = {"simultaneous": simultaneous, "history": history}
    settings = read_settings(config, assignments or (), get_backend(backend).config_type) | {
        name: on for name, on in switches.items() if on
    }
    if online and not settings.get("online_backtranslation"):  # a config from --dry-run states 0
        settings["online_backtranslation"] = 0.5
    request = training.Request(
        languages,
        source,
        output,
        dev=o.open_source(dev, encoding) if dev else None,
        backend=backend,
        preset=preset,
        settings=settings,
        minutes=minutes,
        steps=steps,
        seed=seed,
        parent=parent,
        python=python,
        backend_args=m.backend_words(backend_arg),
        corpora=parts,
        bidirectional=bidirectional,
        embeddings=embeddings or (),
    )
    if dry_run:
        print(training.dry_run(request))
        return
    with Bar("train", 1, enabled=not quiet) as bar:
        result = run_recipe(request, texts, rounds, unsupervised, method, bar.update)
    o.conclude("train", result, report, quiet)


def _part(text: str, languages: list[str], encoding: str | None, tag: str | None) -> training.Part:
    """`FILE[,weight=W][,langs=A-B]`; a file's own name may hold commas."""
    chosen: dict[str, str] = {}
    while not Path(text).exists() and (match := re.fullmatch(r"(.+),\s*(\w+)=([^,]*)", text, re.DOTALL)):
        text, chosen[match[2]] = match[1], match[3].strip()
    if unknown := chosen.keys() - {"weight", "langs"}:
        raise UsageError(f"{text}: a corpus has no {min(unknown)}=; give weight= or langs=")
    try:
        weight = float(chosen.get("weight", 1))
    except ValueError:
        raise UsageError(f"{text}: weight must be a number such as 2 or 0.5, not {chosen['weight']!r}") from None
    own = _languages(chosen["langs"]) if "langs" in chosen else languages
    if len(own) != 2:
        raise UsageError(f"{text}: langs names the languages of columns 1 and 2, such as langs=en-de")
    return training.Part(Source(text, encoding=encoding), weight, tag, languages=(own[0], own[1]))


def _languages(pair: str) -> list[str]:
    """Of `en-fr` or `en-GB-fr-CA`: a region or a script starts with a capital, so `pt-BR` is one language."""
    names = pair.split("-") if pair.count("-") == 1 and not pair[0].islower() else re.split(r"-(?=[a-z])", pair)
    return list(map(normalized_tag, names))


def _mono(text: str, encoding: str | None) -> tuple[str, Source]:
    language, equals, file = text.partition("=")
    if not equals:
        raise UsageError(f"--mono takes LANG=FILE, such as en=news.en, not {text!r}")
    return normalized_tag(language), Source(file, encoding=encoding)
