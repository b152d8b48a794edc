"""fairseq and OpenNMT-py through mtkit, on Multi30k English to French, with the tiny preset and one core.

python benchmarks/toolkits.py [one-job] [twenty-minutes] [own-decoders] [decoding-speed]

Run `mtkit backend install` for both first. The last three parts share two models, each trained once, for 20 minutes,
and kept in the benchmark folder. MTKIT_STEPS sets the length of `one-job`.
"""

import json
import os
import shlex
import shutil
import statistics

from harness import MTKIT, WORK, compare, made, main, measure, show, unpacked
from sacrebleu import corpus_bleu

from mtkit.backends import get_backend
from mtkit.backends.toolkit.vocabulary import safe_pieces
from mtkit.models.folder import ModelFolder
from mtkit.text.preprocessor import Preprocessor

BEAM = 4
# For each toolkit, the better of two rates in runs of about 400 steps.
TUNED = {"fairseq": "learning_rate=0.003", "opennmt": "learning_rate=0.002"}
FOR_20_MINUTES = "batch_tokens=1024 dropout=0.05 warmup_steps=500"


def data(name):
    return unpacked(f"multi30k.{name}", f"multi30k/{name}.xz").name


def lines(name):
    return (WORK / name).read_text(encoding="utf-8").splitlines()


def bleu(hypotheses, part):
    return corpus_bleu(hypotheses, [lines(data(f"{part}.fr"))]).score


def translation(model, part, options=""):
    measure(f"{MTKIT} translate {model} {data(f'{part}.en')} --beam {BEAM} {options} -q -o ours.out")
    return lines("ours.out")


def train(model, backend, budget, settings=""):
    shutil.rmtree(WORK / model, ignore_errors=True)
    files = f"{data('train.en')} {data('train.fr')} --dev {data('val.en')} --dev {data('val.fr')}"
    chosen = " ".join(f"--set {setting}" for setting in f"threads=1 {settings}".split())
    command = f"{MTKIT} train en fr {files} -o {model} --backend {backend} --preset tiny {budget} {chosen} -q"
    return measure(command, one_core=True)


def tuned(backend):
    model = f"{backend}-20"
    if not (WORK / model / "ctranslate2").exists():
        train(model, backend, "--minutes 20", f"{TUNED[backend]} {FOR_20_MINUTES}")
    return model


def metrics(model):
    return [json.loads(line) for line in lines(f"{model}/metrics.jsonl")]


def one_job():
    """The same command, but for --backend."""
    speeds = {}
    print(f"{'backend':<10}{'tokens/s':>10}{'seconds':>10}{'test BLEU':>11}")
    for backend in ("native", *TUNED):
        timing = train(f"{backend}-job", backend, f"--steps {os.environ.get('MTKIT_STEPS', 600)}")
        speeds[backend] = statistics.median(
            filter(None, (row["tokens_per_second"] for row in metrics(f"{backend}-job")))
        )
        score = bleu(translation(f"{backend}-job", "test_2016"), "test_2016")
        print(f"{backend:<10}{speeds[backend]:>10,.0f}{timing.wall:>10.0f}{score:>11.1f}", flush=True)
    ratio = speeds.pop("native") / max(speeds.values())
    show("native tokens a second over the faster toolkit's", ratio, at_least=2.5, note="[1.5 without bf16]")


def twenty_minutes():
    for backend in TUNED:
        model = tuned(backend)
        greedy = ModelFolder.open(WORK / model).manifest.result.dev_score
        show(f"{backend}, dev BLEU, greedy", greedy, note=f"[{metrics(model)[-1]['step']:,} steps]")
        for part in ("val", "test_2016"):
            show(f"{backend}, {part} BLEU, beam {BEAM}", bleu(translation(model, part), part))


def own_command(backend, model, source, beam=BEAM):
    """The toolkit's own decoder, writing own.out. Splitting into subwords is done beforehand, in its favour."""
    preprocessor = Preprocessor.load(WORK / model / "preprocessing")
    safe = dict(zip(preprocessor.vocabulary, safe_pieces(preprocessor.vocabulary), strict=True))
    split = [" ".join(safe.get(piece, piece) for piece in line) for line in preprocessor.pieces(lines(source), 0)]
    (WORK / "own.src").write_text("\n".join(split) + "\n", encoding="utf-8")
    environment = get_backend(backend).environment
    variables = [f"{name}={value}" for name, value in environment.variables().items() if os.environ.get(name) != value]
    start = f"env -u PYTHONDONTWRITEBYTECODE {shlex.join([*variables, str(environment.python.parent)])}"
    weights = f"{model}/weights"
    if backend == "opennmt":
        options = f"-src own.src -output own.out -beam_size {beam} -batch_size 64"
        return f"{start}/onmt_translate -model {weights}/model.pt {options} 2> own.log"
    shutil.rmtree(WORK / "own", ignore_errors=True)
    options = f"-s src -t tgt --only-source --testpref own --srcdict {weights}/dict.src.txt --destdir own"
    measure(f"{start}/fairseq-preprocess {options} 2> own.log && cp {weights}/dict.tgt.txt own")
    options = f"-s src -t tgt --cpu --beam {beam} --batch-size 128 --num-workers 0"
    ordered = "grep ^H- | cut -c3- | sort -n | cut -f3"
    return f"{start}/fairseq-generate own --path {weights}/model.pt {options} 2> own.log | {ordered} > own.out"


def own_decoders():
    for backend in TUNED:
        model = tuned(backend)
        measure(own_command(backend, model, data("test_2016.en")))
        preprocessor = Preprocessor.load(WORK / model / "preprocessing")
        own = bleu(preprocessor.decode([line.split() for line in lines("own.out")], 1), "test_2016")
        for precision in ("float32", "int8"):
            ours = bleu(translation(model, "test_2016", f"--precision {precision}"), "test_2016")
            what = f"{backend}, BLEU between the export in {precision} and its own decoder"
            show(what, abs(ours - own), at_most=0.3, note=f"[{ours:.2f} against {own:.2f}]")


def decoding_speed():
    model = tuned("fairseq")
    for source in (data("test_2016.en"), made("multi30k.4000.en", f"tail -n 4000 {data('train.en')}").name):
        ours, peer = f"{MTKIT} translate {model} {source} --beam {BEAM} -q", own_command("fairseq", model, source)
        compare(f"translate against fairseq-generate, {len(lines(source)):,} lines", ours, peer, at_least=4)


if __name__ == "__main__":
    main(one_job, twenty_minutes, own_decoders, decoding_speed)
