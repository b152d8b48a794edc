"""The speed of `check`, and how many professional translations it keeps."""

from harness import DATA, MTKIT, europarl, main, measure, show, unpacked

import mtkit


def speed():
    pairs = europarl("tsv")
    lines = pairs.read_bytes().count(b"\n")
    check, clean = (measure(f"{MTKIT} {name} -q -j 1 {pairs.name}", one_core=True) for name in ("check", "clean"))
    show("check, thousand pairs a second on one core", lines / check.cpu / 1000)
    show("check, times the processor time of clean", check.cpu / clean.cpu, at_most=2)


def kept(*files):
    """The percentage of the pairs that is kept, and the counts of the rest by reason."""
    corpus = mtkit.read(*files).pipe(mtkit.Check())
    count = sum(1 for _ in corpus)
    dropped = {reason: number for reason, number in corpus.report.dropped.most_common() if reason != "header"}
    return 100 * count / (count + sum(dropped.values())), dropped


def keep_rates():
    corpora = {
        "Europarl 2011": [DATA / f"europarl-fr-en/train.2011.{side}.xz" for side in ("fr", "en")],
        "software-fr": [unpacked("software.tsv", "software-fr/memory.tsv.xz")],
        "markup-eurlex": [DATA / f"markup-eurlex/dev-eurlex.{side}.xz" for side in ("en", "fr")],
        "markup-salesforce": [DATA / f"markup-salesforce/dev.{side}.xz" for side in ("en", "fr")],
    }
    for name, files in corpora.items():
        share, dropped = kept(*files)
        # A fifth of EUR-Lex's lines are table cells that hold a different figure on each side.
        show(f"{name}, % kept", share, at_least=None if name == "markup-eurlex" else 97, note=str(dropped))


def ntrex():
    for file in sorted(DATA.glob("ntrex/test.??.xz")):
        if (language := file.name.split(".")[1]) != "en":
            share, dropped = kept(DATA / "ntrex/test.en.xz", file)
            show(f"NTREX en-{language}, % kept", share, at_least=97, note=str(dropped))


if __name__ == "__main__":
    main(speed, keep_rates, ntrex)
