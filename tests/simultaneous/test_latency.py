"""The metrics against golden values and SimulEval's own scorers; logs; policies."""

import json
import math
import random
from argparse import Namespace
from fractions import Fraction

import pytest
from support import mtkit, shared, shared_lines, write

from mtkit.errors import DataError
from mtkit.evaluation.latency import METRICS, Instance, corpus_latency, sentence_latency
from mtkit.evaluation.policies import LocalAgreement, State, WaitK
from mtkit.evaluation.simuleval_logs import score_log, write_log

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:simuleval")
ENTRY = {"index": 0, "prediction": "a b", "delays": [1, 2], "reference": "a b", "source": "x y", "source_length": 2}


@pytest.mark.parametrize(
    ("source", "reference", "delays", "expected"),
    [
        (6, 6, [3, 4, 5, 6, 6, 6], [5 / 6, 3, 3, 3, 3]),
        (4, 6, [2, 2, 3, 4, 4, 4, 4, 4], [1.125, 1.75, 2, 2.3125, 3.25]),
        (4, None, [2, 2, 3, 4, 4, 4, 4, 4], [27 / 32, 2, 2, 2.3125, 3.25]),
        (7, 5, [2, 2, 5, 7], [16 / 35, 1.9, 1.9, 2, 2.75]),
        (7, None, [2, 2, 5, 7], [4 / 7, 1.375, 1.375, 2, 2.75]),
        (6, 3, [1, 1, 1, 2, 2, 3], [5 / 9, -10 / 3, -5 / 6, 1, 17 / 6]),
        (6, None, [1, 1, 1, 2, 2, 3], [5 / 18, -5 / 6, -5 / 6, 1, 17 / 6]),
        (6, 6, [2, 3, 4, 5, 6, 6], [26 / 36, 2, 2, 2, 2]),
        (4, 4, [1, 1, 2, 2, 3, 3, 4, 4], [1.25, -5 / 7, 11 / 14, 1, 3]),
    ],
)
def test_golden_cases(source, reference, delays, expected):
    assert list(sentence_latency(delays, source, reference).values()) == pytest.approx(expected, abs=1e-9)


def random_instances(seed, unit, speech=False):
    draw, instances = random.Random(seed), []
    for index in range(150):
        length = draw.uniform(200, 5000) if speech else draw.randint(1, 15)
        moments = [draw.uniform(1, length) for _ in range(4)] + [length] if speech else range(length + 1)
        delays = sorted(draw.choices(moments, k=draw.randint(index == 0, 20)))
        reference = draw.choice([" ", "  "]).join(["ab"] * draw.randint(1, 12))
        prediction = (" " if unit == "word" else "").join("字" * len(delays))
        instances.append(Instance("sound" if speech else " ".join("x" * length), length, reference, prediction, delays))
    return instances


def scorers(simuleval, by_reference=True):
    return {name: simuleval.scorers.LATENCY_SCORERS_DICT[name.upper()](use_ref_len=by_reference) for name in METRICS}


@pytest.mark.parametrize("unit", ["word", "char"])
@pytest.mark.parametrize("by_reference", [True, False])
def test_text_latency_equals_simulevals(simuleval, unit, by_reference):
    for ours in filter(lambda one: one.delays, random_instances(by_reference, unit)):
        theirs = simuleval.instance.TextToTextInstance(0, None, Namespace(eval_latency_unit=unit))
        theirs.source, theirs.reference, theirs.delays = ours.source.split(), ours.reference, ours.delays
        expected = {name: scorer({0: theirs}) for name, scorer in scorers(simuleval, by_reference).items()}
        assert corpus_latency([ours], unit, by_reference=by_reference) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("unit", "speech"), [("word", False), ("char", False), ("word", True)])
def test_simuleval_reads_our_logs_and_gives_our_scores(simuleval, tmp_path, unit, speech):
    write_log(tmp_path, random_instances(2, unit, speech))
    point = score_log(tmp_path)
    assert (point.details["unit"], point.details["source_unit"]) == (unit, "ms" if speech else "word")
    assert point.details["empty"] > 0
    options = Namespace(
        output=tmp_path, score_only=True, no_scoring=False, eval_latency_unit=unit, no_progress_bar=True
    )
    expected = simuleval.SentenceLevelEvaluator(None, {}, scorers(simuleval), options).latency
    if not speech:
        del expected["atd"]  # it takes any log for speech
    assert {name: point.scores[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_a_published_log():
    published = dict(line.split("\t") for line in shared_lines("simuleval-log/scores.tsv.xz"))
    (point,) = mtkit("stream-eval", "--log", shared("simuleval-log/instances.log.xz"), "--json").json
    for name in ("al", "laal", "ap", "dal"):
        assert f"{point[name]:.4f}" == published[f"{name.upper()} (CU)"]
        assert f"{point['details']['computation_aware'][name]:.4f}" == published[f"{name.upper()} (CA)"]
    assert (f"{point['bleu']:.4f}", f"{point['chrf']:.4f}") == (published["BLEU"], published["chrF"])


def test_a_log_without_references_or_without_output(tmp_path):
    point = score_log(write(tmp_path / "log", "\ufeff" + json.dumps(ENTRY | {"reference": None}) + "\r\n\r\n"))
    assert (point.scores["bleu"], point.scores["al"], point.details["length"]) == (None, 1, "output")
    point = score_log(write(tmp_path / "log", json.dumps(ENTRY | {"prediction": "", "delays": []})))
    assert (point.scores["bleu"], point.scores["al"], point.details["empty"]) == (0, None, 1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (json.dumps(ENTRY)[:-9], "JSON"),
        ("[1]", "JSON"),
        ('{"index": 1}', "source_length"),
        *((json.dumps(ENTRY | {"delays": bad}), "delays") for bad in ([2, 1], [1], [1, math.nan], [1, 1e99], None)),
        *((json.dumps(ENTRY | {"source_length": bad}), "source_length") for bad in (0, "2", None)),
        (json.dumps(ENTRY | {"prediction": ["a"]}), "text"),
    ],
)
def test_a_bad_log_line_is_named(tmp_path, line, cause):
    with pytest.raises(DataError, match=f"log, line 2: .*{cause}"):
        score_log(write(tmp_path / "log", f"{json.dumps(ENTRY)}\n{line}\n"))


@pytest.mark.parametrize("gamma", ["1", "3/2", "11/10", "7/10", "1/3", "3"])
def test_wait_k_keeps_its_schedule(gamma):
    for k in (1, 3, 8):
        state, delays = State(), []
        for read in range(1, 60):
            state.source.append("word")
            delays += [read] * WaitK(k, float(Fraction(gamma))).ask(state)
            state.written = ["word"] * len(delays)
        exact = [math.floor(k + index / Fraction(gamma)) for index in range(200)]
        assert delays == [delay for delay in exact if delay < 60]


def test_local_agreement_accepts_the_common_start_of_the_last_drafts():
    drafts = [["a", "x"], ["a", "b", "c", "d"], ["a", "b", "y", "d", "e"]]
    assert [LocalAgreement(2).accept(State(drafts=drafts[:count])) for count in (1, 2, 3)] == [0, 1, 2]
    assert LocalAgreement(2, drafts=3).accept(State(drafts=drafts)) == 1
    assert [bool(LocalAgreement(2).ask(State(["w"] * read))) for read in (1, 2, 3, 4)] == [False, True, False, True]
