"""Re-segmentation, and latency over a whole talk."""

import random
from functools import cache

import pytest
from support import mtkit, shared, write

from mtkit.errors import DataError
from mtkit.evaluation.resegment import MAX_UNITS, resegment
from mtkit.evaluation.talks import score_talk, stream_latency
from mtkit.evaluation.texts import Named

TALK = {
    "actions": ["R R W R W R R W W R W R W W"],
    "output": ["the cat is sleeping it rains heavily"],
    "source": ["le chat dort", "il pleut beaucoup ici"],
    "reference": ["the cat sleeps", "it rains a lot here"],
}


def cut(output, reference):
    return resegment(Named("output", output), Named("reference", reference)).lines


@cache
def distance(a, b):
    if not a or not b:
        return len(a) + len(b)
    return min(distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0]))


def test_cuts_lose_no_word_and_cost_no_edit():
    draw = random.Random(0)
    for _ in range(500):
        reference = ["".join(draw.choices("abcde", k=draw.randint(0, 5))) for _ in range(draw.randint(1, 5))]
        reference[draw.randrange(len(reference))] += "e"
        output = "".join(draw.choices("abcfg", k=draw.randint(0, 16)))
        lines = [line.replace(" ", "") for line in cut([" ".join(output)], list(map(" ".join, reference)))]
        assert "".join(lines) == output and len(lines) == len(reference)
        assert sum(map(distance, lines, reference)) == distance(output, "".join(reference))


def test_insertions_join_the_earlier_line_and_the_text_is_kept():
    assert cut(["Well, A b um", "", "C, d!"], ["a b", "", "c d"]) == ["Well, A b um", "", "C, d!"]
    assert cut(["a b um c d"], ["a b", "c d"]) == ["a b um", "c d"]
    assert cut(["今天下", "雨了我用 my PC 工作再见"], ["今天下雨。", "我用my PC工作。", "再见再见再见再见。"]) == [
        "今天下雨了",
        "我用 my PC 工作",
        "再见",
    ]
    with pytest.raises(DataError, match="talk by talk"):
        cut(["a " * (MAX_UNITS + 1)], ["a"])


def test_score_resegments_each_system(tmp_path):
    reference = write(tmp_path / "ref", "The cat sleeps on the mat.\nIt rains a lot here.\n")
    output = "The cat\nsleeps on the\nmat. It rains a lot here."
    assert mtkit("score", reference, "--resegment", "-m", "bleu", "-b", stdin=output).out == "100.0\n"


@pytest.mark.parametrize(("scale", "dal"), [(1, 3.15625), (0.95, 3.0807)])
def test_the_authors_example(scale, dal):
    scores = score_talk(*(Named(*text) for text in TALK.items()), scale=scale).scores
    assert [scores[name] for name in ("ap", "al", "dal")] == pytest.approx([1.0833, 2.4792, dal], abs=1e-4)


def test_a_sentence_without_output_does_not_pass_for_speed():
    assert stream_latency([2, 3, 8, 9], [2, 4, 2], [2, 0, 2]) == stream_latency([2, 3, 4, 5], [2, 2], [2, 2])


@pytest.mark.parametrize(
    ("actions", "message"),
    [("R R W", "2 R but source has 7 words"), ("R" * 7 + "W", "1 W but output has 7"), ("R x", "line 1: 'x'")],
)
def test_actions_must_fit_the_texts(actions, message):
    with pytest.raises(DataError, match=message):
        score_talk(*(Named(*text) for text in (TALK | {"actions": [actions]}).items()))


def test_a_published_talk():
    names = ("REAL/5.RW", "REAL/5.orig_h", "source.de", "reference.en")
    actions, output, *sides = (shared(f"simul-stream/{name}.xz") for name in names)
    (point,) = mtkit(
        "stream-eval", "--actions", actions, "--hypothesis", output, *sides, "--scale", 0.95, "--json"
    ).json
    assert [point["ap"], point["al"], point["dal"]] == pytest.approx([0.8, 4.4, 5.8], abs=0.1)
