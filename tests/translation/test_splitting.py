import random

import pytest

from mtkit.inference.splitting import split
from mtkit.text.wrapping import join


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("It rains. We stay in! Why?", ["It rains.", "We stay in!", "Why?"]),
        ('"Go home." Mr. J. Smith paid 3.50 etc. and left.', ['"Go home."', "Mr. J. Smith paid 3.50 etc. and left."]),
        ("Is it Tom? Yes.", ["Is it Tom?", "Yes."]),
        ("真的吗？他说：「走吧！」好。", ["真的吗？", "他说：「走吧！」", "好。"]),
        ("वह घर गया। हम यहाँ हैं।", ["वह घर गया।", "हम यहाँ हैं।"]),
        ("when it rains, we all stay in here", ["when it rains,", "we all stay in here"]),
        ("one two three four five six", ["one two three", "four five six"]),
        ("我们明天上午，去图书馆看书吧", ["我们明天上午，", "去图书馆看书吧"]),
        ("ที่ที่ที่ที่ก", ["ที่ที่", "ที่ที่ก"]),
        ("a", ["a"]),
    ],
)
def test_where_a_text_is_cut(text, parts):
    assert split(text) == parts


def test_a_long_sentence_is_cut_into_many_parts_at_once():
    assert split("when it rains, we all stay in, and we read it", 3) == [
        "when it rains,",
        "we all stay in,",
        "and we read it",
    ]
    assert split("ที่" * 600, 100) == ["ที่" * 6] * 100


def test_splitting_loses_only_white_space_and_always_shortens():
    rng = random.Random(1)
    bits = ["a", "B", ".", "。", " ", "\u00a0", ",", "」", '"', "\u0301", "\u200d", "🦉", "图", "\x1c"]
    for _ in range(3000):
        text = "".join(rng.choices(bits, k=rng.randint(2, 12))).strip()
        parts = split(text, rng.choice([2, 3, 5, 20]))
        assert "".join("".join(parts).split()) == "".join(text.split())
        assert len(text) < 2 or all(0 < len(part) < len(text) for part in parts)


def test_parts_are_joined_as_their_script_is_written():
    assert join(["It rains.", "", "We stay."]) == "It rains. We stay."
    assert join(["下雨了。", "我们不去", "图书馆。"]) == "下雨了。我们不去图书馆。"
    assert join(["비가 온다.", "집에 있다."]) == "비가 온다. 집에 있다."
