"""`mtkit score` beside the sacreBLEU command, on the WMT22 systems.

python benchmarks/score.py [agreement] [six-systems] [one-system] [other-text] [python-api] [seen]
"""

import csv
import json
import subprocess
import time

from harness import DATA, MTKIT, PYTHON, WORK, compare, europarl, made, main, measure, show, unpacked

SACREBLEU = f"{PYTHON} -m sacrebleu -q"


def files(pair, kind):
    """The names in WORK of a pair's references ("ref") or systems ("hyp")."""
    found = sorted(DATA.glob(f"wmt22-systems/{pair}.{kind}.*.xz"))
    return [unpacked(file.stem, f"wmt22-systems/{file.name}").name for file in found]


def lines(name):
    return (WORK / name).read_bytes().decode().split("\n")[:-1]


def agreement():
    """Every system, against each reference and against all: the largest gaps."""
    from sacrebleu.metrics import BLEU, CHRF, TER

    table = unpacked("wmt22-scores.tsv", "wmt22-systems/automatic-scores.tsv.xz").read_text().splitlines()
    published = {(r["pair"], r["system"], r["metric"]): r["score"] for r in csv.DictReader(table, delimiter="\t")}
    from_library, from_published = [], []
    for pair in "de-en", "en-zh", "fr-de":
        # In chrF a tie goes to the first reference, and the published figures have B before A.
        every, systems = files(pair, "ref")[::-1], files(pair, "hyp")
        for label, refs in {**{ref.split(".")[2]: [ref] for ref in every}, "all": every}.items():
            command = f"{MTKIT} score {' --ref '.join(refs)} {' '.join(systems)} --lang {pair[3:]} --json"
            results = json.loads(subprocess.check_output(command, shell=True, cwd=WORK))
            peers = {"bleu": BLEU(trg_lang=pair[3:]), "chrf": CHRF(), "ter": TER()} if label == "all" else {}
            for result in results:
                for key, peer in peers.items():
                    theirs = peer.corpus_score(lines(result["name"]), list(map(lines, refs))).score
                    from_library.append(abs(result[key] - theirs))
                for key in "bleu", "chrf":
                    theirs = float(published[pair, result["name"].split(".")[2], f"{key}-{label}"])
                    from_published.append(abs(result[key] - theirs))
    for what, gaps in ("sacreBLEU", from_library), ("the published figures", from_published):
        show(f"score: largest gap from {what}, in millionths", max(gaps) * 1e6, at_most=1, note=f"[{len(gaps)} scores]")


def beside_sacrebleu(what, ref, systems, options="", metrics="bleu chrf ter", lang="en", at_least=None):
    ours = f"{MTKIT} score {ref} {' '.join(systems)} --lang {lang} -m {metrics.replace(' ', ',')} {options}"
    peer = f"{SACREBLEU} {ref} -i {' '.join(systems)} -l xx-{lang} -m {metrics} -f text {options}"
    compare(f"score, {what}: times sacreBLEU", ours, peer, at_least=at_least)


def six_systems():
    ref, systems = files("de-en", "ref")[0], files("de-en", "hyp")
    beside_sacrebleu("six systems, paired bootstrap", ref, systems, "--paired-bs", at_least=10)


def one_system():
    ref, hyp = (made(f"1000.{kind}", f"head -1000 {files('de-en', kind)[0]}").name for kind in ("ref", "hyp"))
    beside_sacrebleu("1,000 lines, three metrics", ref, [hyp], at_least=1)
    beside_sacrebleu("1,000 lines, BLEU and chrF", ref, [hyp], metrics="bleu chrf")
    beside_sacrebleu("1,000 lines, BLEU alone", ref, [hyp], metrics="bleu")


def other_text():
    for pair in "fr-de", "en-zh":
        ref, systems = files(pair, "ref")[0], files(pair, "hyp")
        beside_sacrebleu(f"five {pair} systems, bootstrap", ref, systems, "--paired-bs", lang=pair[3:])


def python_api():
    """One call, with imports already paid."""
    from sacrebleu import corpus_bleu, corpus_chrf

    from mtkit.evaluation.metrics import corpus_score

    def seconds(function, *arguments):
        started = time.process_time()
        function(*arguments)
        return time.process_time() - started

    ref, hyp = lines(files("de-en", "ref")[0]), lines(files("de-en", "hyp")[0])
    for key, peer in ("bleu", corpus_bleu), ("chrf", corpus_chrf):
        ratio = seconds(peer, hyp, [ref]) / seconds(corpus_score, key, hyp, ref, "en")
        show(f"corpus_score, {key}: times sacreBLEU", ratio)


def seen():
    ref, hyp = files("de-en", "ref")[0], files("de-en", "hyp")[0]
    timing = measure(f"{MTKIT} score {ref} {hyp} -m bleu --seen {europarl('tsv').name}")
    show("score --seen Europarl: CPU seconds", timing.cpu)
    show("score --seen Europarl: MB", timing.megabytes)


if __name__ == "__main__":
    main(agreement, six_systems, one_system, other_text, python_api, seen)
