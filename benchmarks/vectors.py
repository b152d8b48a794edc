"""Word vectors from text that is not parallel, mapped into one space and scored on the MUSE dictionaries."""

import json

from harness import DATA, MTKIT, WORK, made, main, measure, show, unpacked

YEARS = {"fr": "200[78]", "en": "20[01][019]"}  # 2007 and 2008; 2009 to 2011


def mapped(name, arguments, language="fr"):
    """The report and the timing of one mapping into English."""
    test = DATA / "dictionaries" / f"muse.{language}-en.test.txt.xz"
    timing = measure(f"{MTKIT} embed-map {arguments} --test {test} -o mapped-{name} -q", one_core=True)
    return json.loads((WORK / f"mapped-{name}" / "report.json").read_text())["details"], timing


def europarl():
    for language, years in YEARS.items():
        if not (WORK / f"years.{language}.vec").exists():
            text = unpacked(f"years.{language}", f"europarl-fr-en/train.{years}.{language}.xz")
            tokens = made(f"years.{language}.tokens", f"{MTKIT} tokenize {language} {text} --columns 1 -q")
            command = f"{MTKIT} embed-train {tokens} --lowercase -o years.{language}.vec"
            timing = measure(command, one_core=True)
            show(f"embed-train, Europarl {language}: CPU seconds", timing.cpu, note=f"[{timing.megabytes:.0f} MB]")
    train = DATA / "dictionaries" / "muse.fr-en.train.txt.xz"
    starts = {"default": "", "unsupervised": "--start unsupervised", "dictionary": f"--dictionary {train}"}
    for name, option in starts.items():
        report, timing = mapped(name, f"years.fr.vec years.en.vec {option}")
        words = f"[{report['test']['words']} words; {report['test']['by_vectors_alone']:.1f} by the vectors alone]"
        show(f"embed-map, Europarl, {name}: precision at 1", report["test"]["precision"], at_least=60, note=words)
        show("  CPU seconds", timing.cpu, at_most=300, note=f"[{timing.megabytes:.0f} MB]")


def multi30k():
    """Disjoint halves of the captions: 14,500 short sentences a language."""
    halves = {}
    for language, half in (("fr", "head"), ("de", "head"), ("en", "tail")):
        text = unpacked(f"captions.{language}", f"multi30k/train.{language}.xz")
        command = f"{half} -n 14500 {text} | {MTKIT} tokenize {language} --columns 1 -q"
        halves[language] = made(f"half.{language}.tokens", command)
    for language in ("fr", "de"):
        report, timing = mapped(language, f"{halves[language]} {halves['en']} --text --lowercase", language)
        note = f"[{report['test']['words']} words, {timing.cpu:.0f} CPU seconds]"
        show(f"embed-map --text, Multi30k {language}-en: precision at 1", report["test"]["precision"], note=note)


if __name__ == "__main__":
    main(europarl, multi30k)
