"""Every corpus command compared with its fastest peer, as one Markdown table.

python benchmarks/sweep.py [COMMAND ...] [CORPUS ...]

The command `python` stands for the Python API. MTKIT_MODEL names a model folder from English to French, for the
commands that need one. MTKIT_SCALE multiplies the size of the large inputs. A new installation compiles on first use,
so run twice.
"""

import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from harness import MTKIT, PYTHON, ROOT, WORK, made, measure
from subwords import APPLY_BPE, LEARN_BPE, SPM_TRAIN, script
from sweep_inputs import LANGUAGES, SMALL, Inputs

SCALE = float(os.environ.get("MTKIT_SCALE", 1))
MERGES, PIECES = 1000, 4000  # for the trainers
LEGEND = """
Times are CPU seconds of whole commands on one core; on 1,000 lines, the peer's are in brackets. On large input, the
peer's time over mtkit's comes first, and **bold** is behind. † The peer's loop ran on evenly spaced lines and was
scaled; its start was not. German is Multi30k, WMT and NTREX; Chinese, WMT22 and NTREX; Finnish, NTREX and ParaCrawl;
crawl, ParaCrawl in 23 languages; short, Tatoeba and OpenSubtitles. These have 4,000 to 72,000 pairs, and are grown by
copies in which each word that occurs once is spelt anew, so new words never grow rarer as they would in a real
corpus.
"""
_LOOP = """
import sys, time
file, language, *more = sys.argv[1:]
{setup}
lines = open(file, encoding="utf-8", newline="\\n")
def each(function):
    sys.stdout.writelines(function(line[:-1]) + "\\n" for line in lines)
def in_batches(function):
    while batch := lines.readlines(50_000):
        sys.stdout.writelines(text + "\\n" for text in function([line[:-1] for line in batch]))
started = time.process_time()
{work}
open("{clock}", "w").write(str(time.process_time() - started))
"""


@dataclass
class Loop:
    """A library's loop over the lines of `file`. It caches nothing, so a sample of `megabytes` gives its speed."""

    file: str
    megabytes: float
    setup: str
    work: str
    more: str = ""  # further arguments

    def seconds(self, inputs):
        """The CPU seconds, and whether they were extrapolated from a sample."""
        whole = part = WORK / inputs[self.file]
        step = 1 if inputs.corpus == SMALL else round(whole.stat().st_size / 1e6 / self.megabytes)
        if step > 1:
            part = made(f"{whole.name}.every{step}", f"awk 'NR % {step} == 0' {whole.name}")
        clock = WORK / f".loop{os.getpid()}"
        program = script(_LOOP.format(setup=self.setup, work=self.work, clock=clock.name))
        total = cpu(f"{program} {part.name} {inputs.language} {self.more.format_map(inputs)}")
        return total + float(clock.read_text()) * (whole.stat().st_size / part.stat().st_size - 1), step > 1


@dataclass
class Race:
    title: str
    arguments: str
    megabytes: float  # of the large inputs
    peer_name: str = ""
    peer: Loop | str = ""
    corpora: tuple[str, ...] = tuple(LANGUAGES)
    program: str = ""  # by default, the command that the title names

    def __post_init__(self):
        if SCALE != 1:
            self.megabytes *= SCALE

    def cell(self, corpus):
        inputs = Inputs(corpus, self.megabytes)
        program = self.program or f"{MTKIT} {self.title.split()[0]}"
        ours = cpu(f"{program} {self.arguments.format_map(inputs)}")
        if not self.peer:
            return f"{ours:.2f} s"
        if isinstance(self.peer, Loop):
            theirs, scaled = self.peer.seconds(inputs)
        else:
            theirs, scaled = cpu(self.peer.format_map(inputs)), False
        if corpus == SMALL:
            return f"{ours:.2f} ({theirs:.2f}) s"
        return f"{format_speedup(theirs / ours, scaled)} {ours:.2f} s"


def format_speedup(ratio, scaled):
    if ratio > 10:
        text = f"{ratio:.0f}×"
    elif ratio > 1.5:
        text = f"{ratio:.1f}×"
    else:
        text = f"{ratio:.2f}×"
    if scaled:
        text += "†"
    return f"**{text}**" if ratio < 1 else text


def cpu(command):
    return measure(command, one_core=True).cpu


def literal(command):
    return command.replace("{", "{{").replace("}", "}}")


FEW = SMALL, "Europarl"
TMX = """
import sys
from lxml import etree
for _, unit in etree.iterparse(sys.argv[1], tag="tu"):
    sys.stdout.write("\\t".join([" ".join("".join(seg.itertext()).split()) for seg in unit.iter("seg")]) + "\\n")
    unit.clear()
"""
CLD2 = """
for line in lines:
    try:
        if pycld2.detect(line, bestEffort=True)[2][0][1] == language:
            sys.stdout.write(line)
    except pycld2.error:
        pass
"""
# It is quadratic, so it is run on 20 sentences at a time.
GALE_CHURCH = """
sizes = [list(map(len, line.split("\\t"))) for line in lines]
for start in range(0, len(sizes), 20):
    align_blocks(*zip(*sizes[start : start + 20]))
"""
WORD_RULE = """awk -F '\\t' '{ a = split($1, w, " "); b = split($2, w, " ") } a && b && a <= 2 * b && b <= 2 * a'"""
GENSIM = """
import sys
from gensim.models import Word2Vec
model = Word2Vec(corpus_file=sys.argv[1], sg=1, vector_size=64, window=3, min_count=2, epochs=2, alpha=0.05, workers=1)
model.wv.save_word2vec_format("sweep.out")
"""
PLAIN_READ = """
import sys
for line in open(sys.argv[1], encoding="utf-8", newline="\\n"):
    record = tuple(line[:-1].split("\\t"))
"""
API_READ = """
import sys, mtkit
for record in mtkit.read(sys.argv[1], input_format="tsv"):
    pass
"""
API_PIPE = """
import sys, mtkit
mtkit.read(sys.argv[1], input_format="tsv").pipe(mtkit.Clean(), mtkit.RatioFilter(), mtkit.Dedup()).write("sweep.out")
"""
_TWO_FILES = """
import sys
references, hypotheses = (open(file, "rb").read().decode().split("\\n")[:-1] for file in sys.argv[1:3])
"""
PLAIN_SCORE = (
    _TWO_FILES
    + """
import sacrebleu
for metric in sacrebleu.BLEU(force=True), sacrebleu.CHRF():
    metric.corpus_score(hypotheses, [references])
"""
)
API_SCORE = _TWO_FILES + "import mtkit; mtkit.score(hypotheses, references, lang=sys.argv[3], metrics=['bleu', 'chrf'])"
API_TRANSLATE = """
import sys, mtkit
mtkit.load(sys.argv[1]).translate(open(sys.argv[2], "rb").read().decode().split("\\n")[:-1], beam=1)
"""
FIRST_REQUEST = """
import json, sys
from http.client import HTTPConnection
from serve_clients import HOST, served
with served(sys.argv[1]) as server:
    connection = HTTPConnection(HOST, server.port)
    body = json.dumps(dict(q="A dog.", source="en", target="fr"))
    connection.request("POST", "/translate", body, {"Content-Type": "application/json"})
    assert connection.getresponse().status == 200
"""
MOSES = "from mosestokenizer import MosesTokenizer; moses = MosesTokenizer(language)"
SPM = "import sentencepiece; model = sentencepiece.SentencePieceProcessor(more[0], num_threads=1)"
ENCODE = "in_batches(lambda batch: map(' '.join, model.encode(batch, out_type=str)))"


def corpus_races():
    yield Race("convert", "-q {tmx} --langs {language},en", 24, "lxml's iterparse", script(TMX) + " {tmx}")
    yield Race("gather", "-q {pairs} --langs {language},en", 32, corpora=FEW)
    punkt = "from nltk.tokenize.punkt import PunktSentenceTokenizer as Punkt; split = Punkt().tokenize"
    peer = Loop("paragraphs", 1, punkt, "each(lambda line: '\\n'.join(split(line)))")
    yield Race("segment", "-q {language} {paragraphs}", 12, "NLTK's Punkt", peer)
    peer = Loop("pairs", 0.1, "from nltk.translate.gale_church import align_blocks", GALE_CHURCH)
    yield Race("align", "-q {language} en {sides}", 1.5, "NLTK's Gale-Church, told every 20th boundary", peer, FEW)
    yield Race("clean", "-q {pairs}", 32, "ftfy", Loop("pairs", 0.5, "import ftfy", "each(ftfy.fix_text)"))
    yield Race("langid", "-q {language} {text}", 32, "pycld2", Loop("text", 3, "import pycld2", CLD2))
    yield Race("ratio-filter by words", "-q --max-ratio 2 {pairs}", 100, "awk", literal(WORD_RULE) + " {pairs}")
    yield Race("check", "-q {pairs}", 12, corpora=(*FEW, "crawl"))
    yield Race("dedup", "-q {pairs}", 100, "awk", "awk '!s[$0]++' {pairs}")
    yield Race("pair-train", "-q {language} en {pairs} -o sweep.out", 1.5, corpora=FEW)
    yield Race("pair-filter", "-q {pair_model} {pairs}", 12, corpora=FEW)
    yield Race("stats", "-q {pairs}", 32, corpora=(*FEW, "crawl"))
    yield Race("select", "-q {domain} {pairs} --top 100", 100, corpora=FEW)
    yield Race("shuffle", "-q {pairs}", 100, "shuf", "shuf {pairs}")
    yield Race("split", "-q {pairs} --dev-size 100 --test-size 100 -o sweep.parts", 32, corpora=(*FEW, "short"))


def token_races():
    peer = Loop("text", 2, MOSES, "each(lambda line: ' '.join(moses.tokenize(line)))")
    yield Race("tokenize", "-q {language} {text}", 12, "fast-mosestokenizer", peer)
    peer = Loop("tokens", 0.2, MOSES, "each(lambda line: moses.detokenize(line.split()))")
    yield Race("detokenize", "-q {language} {tokens}", 12, "fast-mosestokenizer", peer)
    cased = tuple(corpus for corpus in LANGUAGES if corpus != "Chinese")
    peer = Loop("tokens", 0.5, "import sacremoses", "sacremoses.MosesTruecaser().train(map(str.split, lines))")
    yield Race("truecase-train", "-q {tokens} -o sweep.out", 12, "sacremoses", peer, cased)
    setup = "import sacremoses; model = sacremoses.MosesTruecaser(more[0])"
    peer = Loop("tokens", 0.3, setup, "each(lambda line: model.truecase(line, True, True))", "{casing}")
    yield Race("truecase", "-q {casing} {tokens}", 12, "sacremoses", peer, cased)
    setup = "import sacremoses; model = sacremoses.MosesDetruecaser()"
    peer = Loop("tokens", 1, setup, "each(lambda line: model.detruecase(line, return_str=True))")
    yield Race("detruecase", "-q {tokens}", 12, "sacremoses", peer, cased)


def subword_races():
    peer = f"{LEARN_BPE} -s {MERGES} < {{text}} 2> /dev/null"
    yield Race("bpe-train", f"-q {{text}} --merges {MERGES} -o sweep.out", 1, "subword-nmt", peer)
    for kind, megabytes in ("bpe", 10), ("unigram", 1):
        ours, peer = f"-q {{text}} --type {kind} --vocab-size {PIECES} -o sweep.out", f"{{text}} {kind} {PIECES} sweep"
        yield Race(f"spm-train {kind}", ours, megabytes, "SentencePiece", f"{script(SPM_TRAIN)} {peer}")
    yield Race("encode codes", "-q {codes} {text}", 4, "subword-nmt", script(APPLY_BPE) + " {codes} < {text}")
    for kind in "bpe", "unigram":
        peer = Loop("text", 2, SPM, ENCODE, f"{{{kind}}}")
        yield Race(f"encode {kind}", f"-q {{{kind}}} {{text}}", 32, "SentencePiece", peer)
    peer = Loop(
        "pieces", 2, SPM, "in_batches(lambda batch: model.decode([line.split(' ') for line in batch]))", "{bpe}"
    )
    yield Race("decode", "-q {bpe} {pieces}", 12, "SentencePiece", peer)


def model_races():
    ours = "-q {tokens} --dim 64 --window 3 --min-count 2 --epochs 2 --subsample 0.001 -o sweep.out"
    yield Race("embed-train", ours, 2, "gensim", script(GENSIM) + " {tokens}", FEW)
    for title, metrics, megabytes in ("score BLEU", "bleu", 2), ("score all", "bleu chrf ter", 0.2):
        ours = f"{{text}} {{hypothesis}} --lang {{language}} -m {metrics.replace(' ', ',')} 2> /dev/null"
        peer = f"{PYTHON} -m sacrebleu -q {{text}} -i {{hypothesis}} -l en-{{language}} -m {metrics} --force"
        yield Race(title, ours, megabytes, "sacreBLEU", peer, tuple(LANGUAGES) if megabytes > 1 else (SMALL, "Chinese"))


def translation_races(model):
    from translate import PLAIN

    peer = f"{literal(script(PLAIN))} {model}/ctranslate2 {model}/preprocessing/subwords.model 1 '' < {{english}}"
    yield Race("translate", f"-q {model} {{english}} --beam 1", 0.2, "CTranslate2", peer, (SMALL, "short"))
    ours = script(API_TRANSLATE)
    yield Race("python translate", f"{model} {{english}}", 0.2, "CTranslate2", peer, (SMALL, "short"), ours)
    one_line = f"echo A dog. | {MTKIT} translate -q {model}"
    ours = f"PYTHONPATH={shlex.quote(str(ROOT / 'benchmarks'))}:$PYTHONPATH {script(FIRST_REQUEST)}"
    yield Race("serve to its first answer", model, 0, "`translate` of one line", one_line, (SMALL,), ours)
    exporting = f"rm -rf sweep.export*; {MTKIT} export"
    copying = f"rm -rf sweep.export*; cp -r {model}/ctranslate2 sweep.export"
    arguments = f"-q {model} --format ctranslate2 -o sweep.export"
    yield Race("export ctranslate2", arguments, 0, "cp", copying, (SMALL,), exporting)
    zipping = f"{PYTHON} -m zipfile -c sweep.export.zip {model}/ctranslate2"
    arguments = f"-q {model} --format argos -o sweep.export.argosmodel"
    yield Race("export argos", arguments, 0, "zipfile", zipping, (SMALL,), exporting)
    # The same two steps by hand. `distill` also compares the student with its teacher.
    training = f"-q --preset tiny --steps {max(1, round(50 * SCALE))} -o sweep.student"
    by_hand = (
        f"rm -rf sweep.student; {MTKIT} translate -q {model} {{captions}} | paste {{captions}} - > sweep.out && "
        f"{MTKIT} train en fr sweep.out --backend native {training}"
    )
    ours = f"rm -rf sweep.student; {MTKIT} distill"
    yield Race("distill", f"{model} {{captions}} {training}", 0, "`translate` and `train`", by_hand, (SMALL,), ours)


def comet_races():
    """On a small model that comet.py trains. Scores are not cached between runs."""
    import comet

    if comet.ENVIRONMENT.installed():
        comet.empty_cache()
        model = comet.checkpoint("reference")
        program = shlex.quote(str(comet.ENVIRONMENT.python.with_name("comet-score")))
        peer = f"{program} --model {model} --gpus 0 -s {{english}} -r {{text}} -t {{hypothesis}} 2> /dev/null"
        arguments = f"{{text}} {{hypothesis}} -m comet --source {{english}} --comet {model} < /dev/null 2> /dev/null"
        ours = f"MTKIT_CACHE={comet.CACHE.name} {MTKIT} score"
        yield Race("score COMET", arguments, 0, "comet-score", peer, (SMALL,), ours)


def api_races():
    peer = script(PLAIN_READ) + " {pairs}"
    yield Race("python read", "{pairs}", 32, "`open` and `split`", peer, (*FEW, "short"), script(API_READ))
    peer = f"{MTKIT} clean -q {{pairs}} | {MTKIT} ratio-filter -q | {MTKIT} dedup -q -o sweep.out"
    yield Race("python pipe", "{pairs}", 32, "the three commands", peer, (*FEW, "crawl"), script(API_PIPE))
    files = "{text} {hypothesis} {language}"
    yield Race("python score", files, 2, "sacreBLEU", f"{script(PLAIN_SCORE)} {files}", FEW, script(API_SCORE))


def main(names):
    races = [*corpus_races(), *token_races(), *subword_races(), *model_races(), *api_races()]
    if "MTKIT_MODEL" in os.environ:
        races += translation_races(shlex.quote(str(Path(os.environ["MTKIT_MODEL"]).resolve())))
    if "score" in names or not set(names) - set(LANGUAGES):
        races += comet_races()
    commands = {race.title.split()[0] for race in races}
    if unknown := set(names) - commands - set(LANGUAGES):
        sys.exit(f"no command or corpus {min(unknown)}; choose from {', '.join([*sorted(commands), *LANGUAGES])}")
    corpora = [corpus for corpus in LANGUAGES if corpus in names] or list(LANGUAGES)
    print(f"| command | peer | large, MB | {' | '.join(corpora)} |\n|{'---|' * (3 + len(corpora))}")
    for race in races:
        command, _, variant = race.title.partition(" ")
        if command in names or not commands.intersection(names):
            cells = [race.cell(corpus) if corpus in race.corpora else "" for corpus in corpora]
            row = [
                f"`{command}` {variant}".strip(),
                race.peer_name or "none",
                f"{race.megabytes:g}" if race.megabytes else "",
                *cells,
            ]
            print(f"| {' | '.join(row)} |", flush=True)
    print(LEGEND, end="")


if __name__ == "__main__":
    main(sys.argv[1:])
