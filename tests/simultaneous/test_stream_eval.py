"""Policies on real models, through the library and through `stream-eval`."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread
from support import ROOT, mtkit, write
from typer.testing import CliRunner

from mtkit.cli import build
from mtkit.errors import DataError, MtkitError
from mtkit.evaluation.pairs import ReferencePair
from mtkit.evaluation.policies import ALL, LocalAgreement, Policy, WaitK
from mtkit.evaluation.simuleval_logs import score_log
from mtkit.inference.options import GREEDY, RuntimeOptions
from mtkit.inference.translator import Translator
from mtkit.models.tokenizer import SOURCE, TARGET
from mtkit.models.tokens import Prompt
from mtkit.simultaneous.cached import CachedEngine
from mtkit.simultaneous.drafts import Draft, History
from mtkit.simultaneous.model import Context, load_model
from mtkit.simultaneous.simulation import evaluate

EXACT = RuntimeOptions(threads=1, precision="float32", device="cpu")
STRANGE = ["Zebra one, two?", "ten ten ten ten ten ten", "☃ three été stop. four", "\u200b", "", "nine"]


def run(folder, pairs, *policies, options=EXACT):
    points = evaluate(
        load_model(Translator(folder, options=options)), [ReferencePair(*pair) for pair in pairs], policies
    )
    return [point.instances for point in points]


def table(pairs):
    return "".join(f"{source}\t{target}\n" for source, target in pairs)


def test_wait_k_writes_the_right_words_on_time(folder, pairs):
    policies = [WaitK(1), WaitK(3), WaitK(2, gamma=0.5)]
    for policy, instances in zip(policies, run(folder, pairs, *policies), strict=True):
        right = [one for one in instances if one.prediction == one.reference]
        assert len(right) >= 0.6 * len(pairs)  # enough to check the delays on
        for one in right:
            assert one.delays == [min(one.source_length, policy.k + i / policy.gamma) for i in range(len(one.delays))]


def test_local_agreement_waits_for_a_second_opinion(exported, pairs):
    (instances,) = run(exported, pairs, LocalAgreement(2))
    due = [4, 4, 6, 6, 8, 8, 10]
    long = [one for one in instances if one.source_length > 4]  # shorter ones are written at their end anyway
    timely = [one.delays == [min(one.source_length, d) for d in due[: one.source_length]] for one in long]
    assert sum(timely) >= 0.4 * len(long) > 0


def test_a_long_wait_equals_greedy_translation(folder, pairs):
    sources = [source for source, _ in pairs] + STRANGE[:3]
    # The runtime alone. If a model loops, the decoder splits the source and tries again, which a stream cannot do.
    decoder = Translator(folder, options=EXACT).decoder
    prompts = [Prompt(tuple(pieces)) for pieces in decoder.tokenizer.pieces(sources, SOURCE)]
    greedy = decoder.runtime.generate(prompts, replace(GREEDY, max_length=decoder.max_output_length))
    texts = decoder.tokenizer.decode([found[0].pieces for found in greedy], TARGET)
    expected = [" ".join(text.split()) for text in texts]
    for instances in run(folder, [(source, "x") for source in sources], WaitK(7), Policy()):
        assert [one.prediction for one in instances] == expected


@pytest.mark.parametrize("policy", [WaitK(1), WaitK(2, gamma=1.5), LocalAgreement(1)], ids=repr)
def test_unread_words_change_nothing(folder, pairs, policy):
    starts = [" ".join(source.split()[:3]) for source, _ in pairs if source.count(" ") > 2] + STRANGE[:1]
    runs = [run(folder, [(f"{start} {rest}", "x") for start in starts], policy)[0] for rest in ("stop.", "zebra six ☃")]
    early = [[one.prediction.split()[: sum(d <= 3 for d in one.delays)] for one in instances] for instances in runs]
    assert early[0] == early[1] and any(early[0])


def test_company_and_threads_change_nothing(folder, pairs):
    lines, policies = [*pairs[:4], *((line, "x") for line in STRANGE)], [WaitK(1), WaitK(2), LocalAgreement(1)]
    together = run(folder, lines, *policies, options=RuntimeOptions(threads=3, precision="float32", device="cpu"))
    for policy, instances in zip(policies, together, strict=True):
        assert instances == [run(folder, [line], policy)[0][0] for line in lines]
        assert all(len(one.delays) == len(one.prediction.split()) for one in instances)


def test_a_written_word_is_never_lengthened(folder):
    model = load_model(Translator(folder, options=EXACT))
    source, (*written, stop) = model.tokenizer.pieces(["two stop.", "deux fin."], 0)

    def continuation(engine):
        session = engine.open([[History()]])
        session.fill([Draft(0, 0, tuple(source), True, [], ALL, len(written), model.word_boundaries, 0)])
        draft = Draft(0, 0, tuple(source), True, written.copy(), ALL, 20, model.word_boundaries, len(written))
        session.fill([draft])
        return [word.text for word in draft.words]

    assert continuation(model.engine) == [stop] == ["."]
    model.word_boundaries.can_follow_word = lambda piece: piece == "▁neuf"  # so that the stop is barred too
    barred = CachedEngine(model.engine.network, model.word_boundaries) if model.history else model.engine
    assert continuation(barred)[:1] in ([], ["neuf"])


def test_history_follows_the_document_ids(causal):
    lines = [("hello two stop.", "x", document) for document in ("a", "a", "b", "b", "", "")]
    for instances in run(causal, lines, WaitK(1), Policy()):
        assert [one.prediction.split()[0] for one in instances] == ["salut", "encore"] * 2 + ["salut"] * 2
    context = Context(load_model(Translator(causal)))
    for letter, words in ("a", 4), ("b", 4), ("c", 1):
        context.add("word " * words, (letter,), (letter.upper(),))
    assert context.history == (("b", "<sep>", "c", "<sep>"), ("B", "<sep>", "C", "<sep>"))


def test_a_line_beyond_the_model_is_refused(exported):
    with pytest.raises(DataError, match=r"line 2 has 4\d subwords"):
        run(exported, [("one", "un"), ("one " * 41, "un")], Policy())


def test_two_models_as_json_logs_and_a_plot(exported, causal, pairs, tmp_path):
    options = ["--compare", causal, "--policy", "wait-k,local-agreement", "--k", "3,1", "--json"]
    files = ["--plot", tmp_path / "plot.svg", "--write-logs", tmp_path / "logs"]
    result = mtkit("stream-eval", exported, write(tmp_path / "test.tsv", table(pairs)), *options, *files)
    points = result.json
    assert [point["k"] for point in points] == [3, 1, 3, 1, None] * 2 and "no document ids" in result.err
    assert points[1]["al"] < points[0]["al"] < points[4]["al"] and points[4]["bleu"] > 90
    assert points[0]["details"]["ms_per_word"] > 0 and points[0]["details"]["gamma"] == pytest.approx(1)
    rescored = score_log(tmp_path / "logs/model-2/local-agreement-1").scores
    assert rescored == {name: points[8][name] for name in rescored}
    plot = ElementTree.parse(tmp_path / "plot.svg")
    assert len(plot.findall("{*}polyline")) == 4 and "causal, offline" in plot.getroot().itertext()


def test_a_table_in_characters_and_a_png(exported, pairs, tmp_path):
    old = shutil.copytree(exported, tmp_path / "<old> 模型")
    manifest = json.loads((old / "model.json").read_text())
    del manifest["length_ratio"]
    write(old / "model.json", json.dumps(manifest))
    result = mtkit("stream-eval", old, "--unit", "char", "--plot", tmp_path / "plot.png", stdin=table(pairs))
    assert result.lines[0].split()[2:] == ["k", "BLEU", "chrF", "TER", "AP", "AL", "LAAL", "DAL", "ATD", "ms/word"]
    assert "output characters" in result.out and "gamma is 1" in result.err
    pixels = np.rint(255 * imread(tmp_path / "plot.png")[..., :3])
    assert (pixels == [0x25, 0x63, 0xEB]).all(-1).sum() > 1000  # the first curve's blue


def test_plain_translation_of_a_causal_model_needs_no_torch(causal):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mtkit", "translate", causal, "--nbest", "2"],
        input="one two stop.\n",
        capture_output=True,
        text=True,
    )
    assert result.stdout.split("\n")[0].endswith("\tun deux fin.") and result.stdout.count("\n") == 2
    assert " torch\n" not in result.stderr


def test_the_documented_policy_runs(causal, pairs, tmp_path, monkeypatch, capsys):
    (tmp_path / "model").symlink_to(causal)
    write(tmp_path / "test.tsv", table(pairs))
    monkeypatch.chdir(tmp_path)
    exec((ROOT / "docs/simultaneous.md").read_text().split("```python\n")[1].split("```")[0], {})
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["clauses", "wait-k"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "name a model"),
        ("model test.tsv --k 0", "--k takes"),
        ("model test.tsv --k 1,,x", "--k takes"),
        ("model test.tsv --gamma nan", "gamma from"),
        ("model test.tsv --policy soon", "no policy"),
        ("model test.tsv --plot curve.pdf", ".svg or .png"),
        ("model test.tsv --axes al,bleu", "--axes takes"),
        ("model test.tsv --write-logs test.tsv", "cannot make"),
        ("model test.svg --plot test.svg", "both an input and an output"),
        ("model test.svg", "line 1: a source but no reference"),
        ("--log test.tsv --k 1", "drop --k"),
        ("--actions test.tsv test.tsv", "--hypothesis"),
    ],
)
def test_mistakes(exported, tmp_path, monkeypatch, arguments, message):
    (tmp_path / "model").symlink_to(exported)
    write(tmp_path / "test.tsv", "one\tun\n"), write(tmp_path / "test.svg", "one\n")
    monkeypatch.chdir(tmp_path)
    error = CliRunner().invoke(build("stream-eval"), ["stream-eval", *arguments.split()]).exception
    assert isinstance(error, MtkitError) and message in str(error)
