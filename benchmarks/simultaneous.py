"""Simultaneous translation: published values, multi-path training, a pretrained model, speed, and live delay.

python benchmarks/simultaneous.py [published] [multi-path] [pretrained] [speed] [live] [bare-talk]

MTKIT_STEPS  the length of each training; by default 10,000, or about 40 epochs, which takes 20 minutes on one core
LANGUAGES    the target languages of `multi-path`; by default "fr de"
SIMULEVAL    the simuleval command of an environment that also has mtkit and torch, for `speed`
RUNTIMES     which of torch, mtkit and ctranslate2 its agent is timed on; by default all
SLICE        use only the first lines of newstest2014 in `pretrained`, or for SimulEval in `speed`
"""

import json
import os
import re
import select
import shlex
import statistics
import subprocess
import sys
import time

from harness import DATA, MTKIT, ROOT, WORK, made, main, measure, show, unpacked

from mtkit.inference.translator import Translator
from mtkit.simultaneous.live import Interpreter
from mtkit.simultaneous.model import load_model

KS = [1, 3, 5, 7, 9]
KINDS = ("offline", "multi-path")
STEPS = int(os.environ.get("MTKIT_STEPS", 10_000))


def lines(limit):
    return min(limit, int(os.environ.get("SLICE", limit)))


def multi30k(part, language):
    return unpacked(f"multi30k.{part}.{language}", f"multi30k/{part}.{language}.xz").name


def stream_eval(arguments):
    timing = measure(f"{MTKIT} stream-eval {arguments} --json > stream-eval.json", one_core=True)
    return json.loads((WORK / "stream-eval.json").read_text()), timing.cpu


def trained(kind, language="fr"):
    name = f"{kind}-{STEPS}-en-{language}"
    if not (WORK / f"{name}.cpu").exists():
        data = f"{multi30k('train', 'en')} {multi30k('train', language)}"
        dev = f"--dev {multi30k('val', 'en')} --dev {multi30k('val', language)}"
        options = f"--preset tiny --set threads=1 --steps {STEPS}"
        if kind == "multi-path":
            options += " --simultaneous"
        timing = measure(f"{MTKIT} train en {language} {data} {dev} {options} -o {name} -q", one_core=True)
        (WORK / f"{name}.cpu").write_text(f"{timing.cpu:.0f}")
    return name


def curve(points):
    for point in points:
        setting = f"{point['name']}, {point['policy']} {point['k'] or ''}"
        show(f"{setting}: BLEU", point["bleu"], note=f"[AL {point['al']:.2f}, LAAL {point['laal']:.2f}]")


def published():
    (point,), _ = stream_eval(f"--log {DATA}/simuleval-log/instances.log.xz")
    scores = dict(
        line.split("\t") for line in unpacked("log.tsv", "simuleval-log/scores.tsv.xz").read_text().splitlines()
    )
    for name in ("AL", "LAAL", "AP", "DAL"):
        print(f"SimulEval log, {name}: {point[name.lower()]:.4f}, published {scores[f'{name} (CU)']}")
    talk = DATA / "simul-stream"
    files = (
        f"--actions {talk}/REAL/5.RW.xz --hypothesis {talk}/REAL/5.orig_h.xz {talk}/source.de.xz {talk}/reference.en.xz"
    )
    (point,), seconds = stream_eval(f"{files} --scale 0.95")
    for name, value in {"ap": 0.8, "al": 4.4, "dal": 5.8}.items():
        note = f"[{point[name]:.3f}, in {seconds:.1f} s]"
        show(f"TED talks, {name.upper()}: distance from {value}", abs(point[name] - value), at_most=0.1, note=note)


def multi_path():
    for language in os.environ.get("LANGUAGES", "fr de").split():
        models = [trained(kind, language) for kind in KINDS]
        for model in models:
            show(f"{model}: CPU seconds of training", float((WORK / f"{model}.cpu").read_text()))
        test = f"{multi30k('test_2016', 'en')} {multi30k('test_2016', language)}"
        points, _ = stream_eval(f"{models[0]} {test} --compare {models[1]} --plot en-{language}.png")
        curve(points)
        ordinary, ours = ({point["k"]: point["bleu"] for point in points if point["name"] == one} for one in models)
        for k in (1, 3, 5):
            show(f"en-{language}, wait-{k}: BLEU gained by multi-path training", ours[k] - ordinary[k], at_least=0)
        show(f"en-{language}, wait-7: % of its own offline BLEU", 100 * ours[7] / ours[None], at_least=95)
        show(
            f"en-{language}, wait-7: % of the ordinary model's offline BLEU",
            100 * ours[7] / ordinary[None],
            at_least=95,
        )
        print("Without catch-up (--gamma 1):")
        curve(stream_eval(f"{models[0]} {test} --compare {models[1]} --gamma 1 --k 1,3,5")[0])


def pretrained():
    def news(year):
        return [unpacked(f"news{year}.en-de.{side}", f"wmt-news/*{year}*de-en.{side}.xz") for side in ("en", "de")]

    source, target = (len(side.read_text().split()) for side in news(2013))
    test = made(f"news2014.en-de.{lines(3003)}", f"paste {shlex.join(map(str, news(2014)))} | sed -n 1,{lines(3003)}p")
    options = f"--to de --policy wait-k,local-agreement --gamma {target / source:.3f} --plot t5-small.png"
    points, seconds = stream_eval(f"hf:google-t5/t5-small {test.name} {options}")
    curve(points)
    show(f"t5-small, {lines(3003):,} lines, 11 settings: CPU seconds", seconds)


def speed():
    """Our time includes the offline run and the scores. On a slice, SimulEval's is scaled up, start-up apart."""
    simuleval = os.environ.get("SIMULEVAL") or sys.exit("set SIMULEVAL to the simuleval command")
    test, count = [multi30k("test_2016", language) for language in ("en", "fr")], lines(1000)
    for kind, runtimes in ("multi-path", ["torch", "mtkit"]), ("offline", ["ctranslate2"]):
        points, ours = stream_eval(f"{trained(kind)} {' '.join(test)} --write-logs ours")
        curve(points)
        for runtime in filter(os.environ.get("RUNTIMES", " ".join(runtimes)).__contains__, runtimes):
            agent = f"--agent {ROOT}/benchmarks/simultaneous_agent.py --model {trained(kind)} --runtime {runtime}"
            command = f"OMP_NUM_THREADS=1 {simuleval} {agent} --source {test[0]} --target {test[1]} --no-progress-bar"

            def peer(k, end, command=command):
                return measure(f"{command} --wait {k} --end-index {end} --output theirs 2> peer.err", one_core=True).cpu

            start, theirs, same = min(peer(9, 1), peer(9, 1)) if count < 1000 else 0, 0, 0
            for k in KS:
                theirs += start + (peer(k, count) - start) * 1000 / count
                same += sum(a == b for a, b in zip(_log(f"ours/wait-k-{k}"), _log("theirs"), strict=False))
            what, note = f"{kind} model, SimulEval on {runtime}", f"[{ours:.1f} s against {theirs:.1f} s]"
            show(f"{what}: times faster", theirs / ours, at_least=10, note=note)
            show(f"{what}: % same words and delays", 100 * same / len(KS) / count, note=f"[{count:,} lines]")


def _log(folder):
    entries = map(json.loads, (WORK / folder / "instances.log").read_text().splitlines())
    return [(entry["prediction"], entry["delays"]) for entry in entries]


def _bare_words():
    return re.sub(r"[.,!?;:]", "", (WORK / multi30k("test_2016", "en")).read_text().lower()).split()


def live():
    """An hour's words, without marks. Each goes down the pipe once the output of the one before has come back."""
    words = _bare_words()[:9000]
    for kind in KINDS:
        model = load_model(Translator(WORK / trained(kind)), live=True)
        freed = list(map(Interpreter(model, model.policies(["wait-k"], [3])[0]).push, words))
        command = f"exec taskset -c {max(os.sched_getaffinity(0))} {MTKIT} translate {model.name} --live --pause 0 -q"
        waits, memory = [], []
        with subprocess.Popen(command, shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
            for word, text in zip(words, freed, strict=True):
                started, received = time.perf_counter(), b""
                process.stdin.write(f"{word} ".encode())
                while len(received) < len(text.encode()) and select.select([process.stdout], [], [], 60)[0]:
                    received += process.stdout.read(4096)
                assert received.decode() == text
                waits += [1000 * (time.perf_counter() - started)] * len(text.split())
                with open(f"/proc/{process.pid}/statm") as status:  # noqa: PTH123
                    memory.append(int(status.read().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20)
            process.communicate()
        tenth = len(waits) // 10
        for name, part in {
            "the hour": waits,
            "its first tenth": waits[:tenth],
            "its last tenth": waits[-tenth:],
        }.items():
            show(f"{kind} model, {name}: ms for 95% of words", statistics.quantiles(part, n=20)[-1], at_most=50)
        show(f"{kind} model: MB gained after the first tenth", memory[-1] - memory[900], note=f"[of {memory[-1]:.0f}]")


def bare_talk():
    """The test set as one talk: with its marks, without them, and without them but with sample sentences."""
    source, reference = (multi30k("test_2016", language) for language in ("en", "fr"))
    (WORK / "bare.en").write_text(" ".join(_bare_words()))
    spoken = made("bare-lines.en", f"tr -d '.,!?;:' < {source}").name
    for name, text, sentences in (
        ("marks", source, source),
        ("no marks", "bare.en", spoken),
        ("no marks, --segment-like", f"bare.en --segment-like {multi30k('train', 'en')}", spoken),
    ):
        measure(f"{MTKIT} translate {trained('multi-path')} {text} --live --k 5 --actions talk.rw -o talk.out -q")
        (point,), _ = stream_eval(f"--actions talk.rw --hypothesis talk.out {sentences} {reference} --scale 0.95")
        show(f"one talk, wait-5, {name}: BLEU", point["bleu"], note=f"[AL {point['al']:.2f}, DAL {point['dal']:.2f}]")


if __name__ == "__main__":
    main(published, multi_path, pretrained, speed, live, bare_talk)
