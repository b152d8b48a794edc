"""Our trainer beside Marian and Eole, on Multi30k English to French, with the same model size, subwords and cores.

python benchmarks/peers.py [tokens] [test-bleu]

tokens     target tokens a second, for MTKIT_STEPS (60) steps of the same batch size. Eole runs in each precision.
test-bleu  BLEU after MTKIT_MINUTES (5) each. A peer trains once with each learning rate, and the dev set chooses.
           Its minutes are all for steps, while ours include preparing the corpus, validating and exporting.

MTKIT_THREADS (1) sets the cores. Speed is by processor time, so with one core it needs no quiet machine.
The first run installs each peer into an environment of its own in the benchmark folder, about 3 GB in all.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from pathlib import Path

from harness import MTKIT, WORK, main, show
from toolkits import BEAM, bleu, data, lines, translation

from mtkit.models.folder import ModelFolder
from mtkit.text.preprocessor import Preprocessor

HOME = WORK / "peers"
THREADS = int(os.environ.get("MTKIT_THREADS", 1))
STEPS = int(os.environ.get("MTKIT_STEPS", 60))
MINUTES = float(os.environ.get("MTKIT_MINUTES", 5))
WARM_UP_STEPS = 10  # not timed; every trainer also logs at this interval
SPEED_BATCH, SPEED_DROPOUT = 2048, 0.1
# As for the toolkits in toolkits.py: in a few minutes on a CPU, small batches and little dropout do best.
BLEU_BATCH, BLEU_DROPOUT = 1024, 0.05
LEARNING_RATES = (0.002, 0.004)


@dataclass(frozen=True)
class Run:
    steps: int
    batch: int  # tokens, with padding
    dropout: float
    learning_rate: float = LEARNING_RATES[0]

    @property
    def warmup(self):
        return min(500, max(1, self.steps // 5))


@dataclass(frozen=True)
class Speed:
    tokens: float  # of the targets, without padding, in a second of all the cores
    steps: float


class Marian:
    """On a CPU it trains only in fp32. Each thread has a copy of the model, and a part of the batch."""

    name, environment = "Marian", "marian"
    requirements = ("pymarian==1.12.42",)

    def train_command(self, size, run):
        vocabulary = ["</s>", "<unk>", *map(str, range(size.vocab_size))]
        (HOME / "vocabulary.yml").write_text("".join(f'"{word}": {n}\n' for n, word in enumerate(vocabulary)))
        words = round(0.8 * run.batch)  # it counts source tokens without padding
        return f"""{installed(self)}/pymarian train --model model/model.npz --train-sets train.en train.fr
            --vocabs vocabulary.yml vocabulary.yml --type transformer --tied-embeddings-all
            --enc-depth {size.encoder_layers} --dec-depth {size.decoder_layers} --dim-emb {size.width}
            --transformer-dim-ffn {size.feed_forward} --transformer-heads {size.heads} --transformer-ffn-activation relu
            --transformer-preprocess n --transformer-postprocess da --transformer-postprocess-top n
            --transformer-dropout {run.dropout} --label-smoothing 0.1 --cost-type ce-sum --max-length 200
            --optimizer-params 0.9 0.98 1e-09 --clip-norm 0 --learn-rate {run.learning_rate} --lr-warmup {run.warmup}
            --lr-decay-inv-sqrt {run.warmup} --exponential-smoothing {min(0.5, 20 / run.steps)} --after {run.steps}u
            --mini-batch-words {words} --maxi-batch 1000 --maxi-batch-sort trg --shuffle-in-ram
            --cpu-threads {THREADS} --sync-sgd --workspace 1024 --disp-freq {WARM_UP_STEPS} --seed 1"""

    def translate_command(self, source):
        return f"""{installed(self)}/pymarian decode --models model/model.npz --vocabs vocabulary.yml vocabulary.yml
            --beam-size {BEAM} --normalize 1 --mini-batch 32 --maxi-batch 100 --maxi-batch-sort src
            --cpu-threads {THREADS} --input {source} --output output"""

    def progress(self, log):
        """Each logged step, with the target tokens so far."""
        found = re.findall(r"Up\. (\d+) .* after ([\d,]+) ", log)
        return [(int(step), int(tokens.replace(",", ""))) for step, tokens in found]


@dataclass(frozen=True)
class Eole:
    precision: str
    mixed: bool = False  # weights stay in fp32

    environment = "eole"
    # What its command imports. It also declares spaCy, Datasets and other large packages that training never uses.
    requirements = (
        "torch==2.13.0",
        "--no-deps eole==0.6.4",
        "aiohttp configargparse ctranslate2 fastapi huggingface_hub numpy pillow protobuf pyahocorasick pydantic "
        "pyonmttok pyyaml rapidfuzz requests rich sacrebleu safetensors sentencepiece six tokenizers torch-optimi "
        "tqdm uvicorn",
    )

    @property
    def name(self):
        return f"Eole in {'mixed ' if self.mixed else ''}{self.precision}"

    def train_command(self, size, run):
        (HOME / "vocabulary.txt").write_text("".join(f"{word}\n" for word in range(size.vocab_size)))
        config = {
            "data": {"corpus": {"path_src": "train.en", "path_tgt": "train.fr"}},
            "src_vocab": "vocabulary.txt",
            "share_vocab": True,
            "report_every": WARM_UP_STEPS,
            "seed": 1,
            "model": {
                "architecture": "transformer",
                "encoder": {"layers": size.encoder_layers},
                "decoder": {"layers": size.decoder_layers},
                "hidden_size": size.width,
                "transformer_ff": size.feed_forward,
                "heads": size.heads,
                "rope_config": {"rotary_interleave": True},  # without one, Eole fails to build its own default
                "share_embeddings": True,
                "share_decoder_embeddings": True,
                "embeddings": {"word_vec_size": size.width, "position_encoding_type": "Rotary"},
            },
            "training": {
                "model_path": "model",
                "train_steps": run.steps,
                "save_checkpoint_steps": run.steps,
                "compute_dtype": self.precision,
                "use_amp": self.mixed,
                "self_attn_backend": "pytorch",
                "log_attention_entropy": False,
                "num_workers": 0,
                "bucket_size": len(lines(data("train.en"))),
                "batch_type": "tokens",
                "batch_size": run.batch,
                "normalization": "tokens",
                "optim": "adamw",
                "adam_beta2": 0.98,
                "max_grad_norm": 0,
                "learning_rate": run.learning_rate,
                "decay_method": "cosine",
                "warmup_steps": run.warmup,
                "param_init_method": "xavier_uniform",
                "dropout": [run.dropout],
                "attention_dropout": [0.0],
                "label_smoothing": 0.1,
            },
        }
        (HOME / "eole.yaml").write_text(json.dumps(config))
        return f"{installed(self)}/eole train --config eole.yaml"

    def translate_command(self, source):
        return f"""{installed(self)}/eole predict --model_path model --src {source} --output output
            --beam_size {BEAM} --batch_size 64 --batch_type sents --max_length 100 --compute_dtype fp32"""

    def progress(self, log):
        found = re.findall(r"Step +(\d+)/.* bsz: +\d+/ *(\d+)/", log)  # with the mean target tokens of a batch
        totals = accumulate(WARM_UP_STEPS * int(tokens) for _, tokens in found)
        return [(int(step), total) for (step, _), total in zip(found, totals, strict=True)]


MARIANS = [Marian()]
EOLES = [Eole("fp32"), Eole("bf16", mixed=True), Eole("bf16")]


def installed(peer):
    """The folder of the peer's commands."""
    folder, marker = HOME / peer.environment, HOME / peer.environment / "requirements"
    if not marker.exists() or marker.read_text() != repr(peer.requirements):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for words in peer.requirements:
            pip = [folder / "bin" / "python", "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
            subprocess.run([*pip, *words.split()], check=True)
        marker.write_text(repr(peer.requirements))
    return shlex.quote(str(folder / "bin"))


def start(command, folder=HOME):
    """Start a command on the benchmark's cores. Its messages go to the log."""
    cores = sorted(os.sched_getaffinity(0))[-THREADS:]
    # As for the toolkits: glibc keeps each step's memory, and Python keeps compiled modules.
    tuning = {"MALLOC_MMAP_THRESHOLD_": 32 << 20, "MALLOC_TRIM_THRESHOLD_": 1 << 30, "PYTHONDONTWRITEBYTECODE": ""}
    threads = 1 if "pymarian" in command else THREADS  # Marian's threads are its copies of the model
    tuning |= {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
    with (HOME / "log").open("w") as log:
        return subprocess.Popen(
            shlex.split(command),
            cwd=folder,
            env=os.environ | {name: str(value) for name, value in tuning.items()},
            stdout=log,
            stderr=log,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )


def finish(command, folder=HOME):
    """Run a command to its end, and return its processor seconds."""
    _, status, usage = os.wait4(start(command, folder).pid, 0)
    if status:
        sys.exit(f"a command failed; see {HOME / 'log'}")
    return usage.ru_utime + usage.ru_stime


def timed(process, log, progress):
    """The speed from the end of the warm-up to the end of the timed steps. The process is then stopped."""
    marks = []
    try:
        for wanted in WARM_UP_STEPS, WARM_UP_STEPS + STEPS:
            step = tokens = 0
            while step < wanted:
                time.sleep(0.05)
                if process.poll() is not None:
                    sys.exit(f"a trainer stopped early; see {HOME / 'log'}")
                text = log.read_text().rpartition("\n")[0] if log.exists() else ""
                step, tokens = max(progress(text), default=(0, 0))
            user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
            seconds = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK") if THREADS == 1 else time.monotonic()
            marks.append((tokens, step, seconds))
    finally:
        process.kill()
        process.wait()
    tokens, steps, seconds = (last - first for first, last in zip(*marks, strict=True))
    return Speed(tokens / seconds, steps / seconds)


def our_command(options):
    shutil.rmtree(HOME / "ours", ignore_errors=True)
    HOME.mkdir(parents=True, exist_ok=True)
    files = f"{data('train.en')} {data('train.fr')} --dev {data('val.en')} --dev {data('val.fr')}"
    return f"{MTKIT} train en fr {files} -o peers/ours --preset tiny --set threads={THREADS} --set device=cpu {options}"


def our_progress(log):
    rows = list(map(json.loads, log.splitlines()))
    return list(zip((row["step"] for row in rows), accumulate(row["tokens"] or 0 for row in rows), strict=True))


@cache
def subwords():
    """Our model's size and subwords. The peers get its ids as words, so splitting the text costs them nothing."""
    size, preprocessor = ModelFolder.open(HOME / "ours").manifest.config, Preprocessor.load(HOME / "ours/preprocessing")
    for name in "train.en", "train.fr", "val.en", "test_2016.en":
        rows = preprocessor.ids(lines(data(name)), int(name.endswith(".fr")))
        (HOME / name).write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    return replace(size, vocab_size=len(preprocessor.vocabulary)), preprocessor


def peer_command(peer, run):
    shutil.rmtree(HOME / "model", ignore_errors=True)
    (HOME / "model").mkdir()
    return peer.train_command(subwords()[0], run)


def peer_speed(peer, batch, dropout):
    return timed(start(peer_command(peer, Run(10 * STEPS, batch, dropout))), HOME / "log", peer.progress)


def peer_bleu(peer, part):
    finish(peer.translate_command(f"{part}.en"))
    preprocessor = subwords()[1]
    rows = (line.split() for line in (HOME / "output").read_text().splitlines())
    pieces = [[preprocessor.vocabulary[int(word)] for word in row if word.isdigit()] for row in rows]
    return bleu(preprocessor.decode(pieces, 1), part)


def tokens():
    """Ours has its default optimizer, which costs more than the peers' Adam."""
    options = f"--steps 10000 --set batch_tokens={SPEED_BATCH} --set dropout={SPEED_DROPOUT} --set validate_every=10000"
    speeds = {"mtkit": timed(start(our_command(options), WORK), HOME / "ours/metrics.jsonl", our_progress)}
    speeds |= {peer.name: peer_speed(peer, SPEED_BATCH, SPEED_DROPOUT) for peer in MARIANS + EOLES}
    for name, speed in speeds.items():
        show(f"{name}, target tokens a second", speed.tokens, note=f"[{speed.tokens / speed.steps:,.0f} a step]")
    ours = speeds.pop("mtkit").tokens
    show("mtkit over the fastest peer", ours / max(speed.tokens for speed in speeds.values()), at_least=2)


def test_bleu():
    """A peer's steps are planned from its speed, so that its learning rate schedule ends with its time."""
    seconds = finish(our_command(f"--minutes {MINUTES}"), WORK)
    ours = bleu(translation("peers/ours", "test_2016"), "test_2016")
    best = 0
    for variants in MARIANS, EOLES:
        speeds = {peer: peer_speed(peer, BLEU_BATCH, BLEU_DROPOUT) for peer in variants}
        peer = max(speeds, key=lambda variant: speeds[variant].tokens)
        steps = round(60 * MINUTES * speeds[peer].steps)
        results = []
        for rate in LEARNING_RATES:
            spent = finish(peer_command(peer, Run(steps, BLEU_BATCH, BLEU_DROPOUT, rate)))
            results.append((peer_bleu(peer, "val"), rate, spent, peer_bleu(peer, "test_2016")))
        _, rate, spent, score = max(results)
        show(f"{peer.name}, test BLEU", score, note=f"[{steps:,} steps, learning rate {rate}, {spent:.0f} CPU s]")
        best = max(best, score)
    show("mtkit, test BLEU", ours, at_least=round(best, 2), note=f"[{seconds:.0f} CPU s]")


if __name__ == "__main__":
    main(tokens, test_bleu)
