from typing import Annotated

from typer import Argument, Option

from mtkit.commands import options as o


def truecase(
    words: Annotated[
        list[str],
        Argument(metavar="MODEL [MODEL] [INPUT]", help="One model for text, two for pairs; then the input."),
    ],
    moses: Annotated[bool, Option("--moses", help="Write exactly what the sacremoses command writes.")] = False,
    keep_known: Annotated[
        bool | None,
        Option(
            "--keep-known/--no-keep-known",
            help="Inside a sentence, keep a casing that was seen in training. Off with --moses.",
        ),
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
    """Give the first word of each sentence its usual casing, in raw or tokenised text.

    \b
    Examples:
      mtkit truecase case.en news.en
      mtkit truecase case.fr case.en corpus.tsv -o cased.tsv
    """
    from mtkit.text.casing import CasingModel, Truecaser
    from mtkit.text.casing.model import is_model
    from mtkit.text.tokens import EachSide

    count = 2 if len(words) > 3 or (len(words) > 1 and is_model(words[1])) else 1
    models, source = words[:count], o.open_source(words[count:], encoding, columns, shard)
    step = EachSide([Truecaser(CasingModel.load(model), moses, keep_known) for model in models], "model")
    o.stream("truecase", step, source, output, report=report, jobs=jobs, cluster=cluster, quiet=quiet, also_read=models)
