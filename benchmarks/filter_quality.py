"""How much good text the filters keep, and how much bad text they drop, at default settings."""

import lzma
import random
from collections import Counter, defaultdict
from statistics import mean, median

from harness import DATA, WORK, main, show

from mtkit.errors import UsageError
from mtkit.filters.clean import Clean
from mtkit.filters.langid import LanguageFilter
from mtkit.filters.ratio import RatioFilter
from mtkit.streams import Source, apply


def kept(records, *steps):
    """The percentage of the records that pass every step."""
    passed = records
    for step in steps:
        passed = list(apply(step, passed))
    return 100 * len(passed) / len(records)


def read(*names):
    return list(Source(*(DATA / f"{name}.xz" for name in names), columns=1).records())


def ntrex():
    languages = sorted(path.name.split(".")[1] for path in DATA.glob("ntrex/test.??.xz"))
    return {language: [line for (line,) in read(f"ntrex/test.{language}")] for language in languages}


def spread(what, shares, average, each):
    worst = min(shares, key=shares.get)
    show(f"{what}, mean %", mean(shares.values()), at_least=average)
    show(f"{what}, worst %", shares[worst], at_least=each, note=worst)


def pairs():
    texts = ntrex()
    english = texts.pop("en")
    good = {language: list(zip(english, lines, strict=True)) for language, lines in texts.items()}
    shuffle = random.Random(1).sample
    shares = {language: kept(records, Clean(), RatioFilter()) for language, records in good.items()}
    spread("clean | ratio-filter keeps of NTREX", shares, 99, 98)
    dropped = {
        language: 100 - kept(list(zip(shuffle(english, len(english)), lines, strict=True)), Clean(), RatioFilter())
        for language, lines in texts.items()
    }
    spread("clean | ratio-filter drops of NTREX shuffled", dropped, 50, None)
    shares = {code: kept(good[code], Clean(), LanguageFilter(["en", code]), RatioFilter()) for code in good}
    spread("clean | langid | ratio-filter keeps of NTREX", shares, 99, 98)
    tatoeba = read("tatoeba-fr-en/test.fr", "tatoeba-fr-en/test.en")
    share = kept(tatoeba, Clean(), LanguageFilter(["fr", "en"]), RatioFilter())
    show("clean | langid | ratio-filter keeps of Tatoeba, %", share, at_least=99)


def languages():
    texts = ntrex()
    for case, change in (("NTREX", str), ("NTREX in upper case", str.upper)):
        lines = {language: list(map(change, text)) for language, text in texts.items()}
        own, others = {}, []
        for language in lines:
            step = LanguageFilter([language])
            own[language] = kept(lines[language], step)
            others.append(kept([line for code in lines if code != language for line in lines[code]], step))
        spread(f"langid keeps of {case}", own, 99.5, 98.5)
        show(f"langid lets through of the other languages of {case}, %", mean(others), at_most=0.3)
    parts = {part: read(f"loresmt2021-en-ga/{part}.ga") for part in ("train", "dev", "test.en2ga", "test.ga2en")}
    parts["all"] = [line for lines in parts.values() for line in lines]
    for part, lines in parts.items():
        show(f"langid ga keeps of LoResMT {part}, %", kept(lines, LanguageFilter(["ga"])), at_least=99)


def software():
    """Interface strings. Copies and lines without letters are no translations, so they are not counted."""
    records = list(Source(DATA / "software-fr/memory.tsv.xz").records())
    records = [record for record in records if record[:2] != ("en", "fr")]
    others = {rule.name for rule in Clean().rules() if rule.action == "drop"} - {"copy", "no-letters", "invalid-utf8"}
    counted = kept(records, Clean(skip=others))
    share = kept(records, Clean(), LanguageFilter(["en", "fr"]), RatioFilter())
    show("clean | langid | ratio-filter keeps of software strings, %", 100 * share / counted, at_least=99)


def repairs():
    """Writes 100 repairs of the software strings, for a person to read."""
    WORK.mkdir(parents=True, exist_ok=True)
    listed, sample = WORK / "repairs.tsv", WORK / "repairs.sample.tsv"
    list(apply(Clean(repairs_file=listed), Source(DATA / "software-fr/memory.tsv.xz")))
    lines = listed.read_bytes().splitlines(keepends=True)
    sample.write_bytes(b"".join(random.Random(1).sample(lines, 100)))
    for rule, count in Counter(line.split(b"\t")[1].decode() for line in lines).most_common():
        show(f"repairs of software strings, {rule}", count)
    print(f"read 100 of them in {sample}")


def scripts():
    """Every translation of the Declaration of Human Rights whose language code `langid` accepts."""
    translations = defaultdict(list)
    for row in lzma.decompress((DATA / "langid-wide/udhr.tsv.xz").read_bytes()).decode().split("\n")[1:-1]:
        name, _, tag, text = row.split("\t")
        translations[tag.split("-")[0], name].append(text)  # the filter is not told the script
    shares = {}
    for (code, name), lines in translations.items():
        try:
            shares[f"{name} ({code})"] = kept(lines, LanguageFilter([code]))
        except UsageError:
            continue
    show(f"langid keeps of {len(shares)} translations, median %", median(shares.values()))
    show("translations of which it keeps 98%", sum(share >= 98 for share in shares.values()), at_least=len(shares))
    for name, share in shares.items():
        if share < 98:
            show(f"  {name}, %", share, at_least=98)


if __name__ == "__main__":
    main(pairs, languages, software, repairs, scripts)
