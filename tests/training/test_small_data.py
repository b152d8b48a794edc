"""Recombination, and corpora in lower case."""

import random
from random import Random

import pytest

from mtkit.backends import get_backend
from mtkit.streams import Source
from mtkit.text.copied_case import with_source_case
from mtkit.training.augmentation.lexicon import Pair
from mtkit.training.augmentation.recombination import Recombiner, rare_word_share
from mtkit.training.hardware import Hardware, StepTime
from mtkit.training.presets import Resources, resolve

ALL = get_backend("native").capabilities
draw = random.Random(0)
WORDS = list(dict.fromkeys("".join(draw.choices("bdfgklmn", k=5)) for _ in range(700)))
CIPHERS = {"latin": str.maketrans("bdfgklmn", "prstvwxz"), "greek": str.maketrans("bdfgklmn", "βδφγκλμν")}


def corpus(cipher, count=1500):
    """Each word has one translation, and the order is the same."""
    sources = [" ".join(draw.choices(WORDS, k=draw.randint(4, 12))) for _ in range(count)]
    return [Pair(f"{source.capitalize()}.", f"{source.translate(cipher).capitalize()}.") for source in sources]


@pytest.mark.parametrize("script", CIPHERS)
def test_recombined_pairs_are_new_and_still_translations(script):
    pairs = corpus(CIPHERS[script])
    misaligned = Pair(" ".join(WORDS[:10]), " ".join(WORDS[10:20]).translate(CIPHERS[script]))
    with_span = Pair("See %(name)s now.", "Voir %(name)s maintenant.")
    recombine, chance = Recombiner([*pairs, misaligned, with_span]), Random(1)
    made = [recombine(pair, chance) for pair in pairs]
    assert len(set(made) - set(pairs)) > 0.8 * len(made)
    assert all(pair.source[0].isupper() == pair.target[0].isupper() for pair in made)
    words = [zip(pair.source.lower().split(), pair.target.lower().split(), strict=False) for pair in made]
    words = [(source, target) for pair in words for source, target in pair if source[0].isalpha()]
    translated = sum(source.translate(CIPHERS[script]) == target for source, target in words) / len(words)
    copied = sum(source == target for source, target in words) / len(words)
    assert translated + copied > 0.98
    assert copied > 0.01 if script == "latin" else copied == 0
    assert recombine(with_span, chance) == with_span
    assert not any(misaligned.target[:11] in recombine(misaligned, chance).target for _ in range(20))


@pytest.mark.parametrize("seed", range(3))
def test_any_text_can_be_recombined(seed):
    chance = Random(seed)
    parts = ["a", "İ", "ß", " ", "  ", "犬", "が", ".", "é", "e\u0301", "-", "12", "\u200b", "Ab", "ไม่"]
    texts = ["x" + "".join(chance.choices(parts, k=chance.randint(0, 25))).rstrip() for _ in range(400)]
    pairs = [Pair(text, text) for text in texts] + [Pair("word " * 500 + "end", "mot"), Pair("", "x")]
    recombine = Recombiner(pairs)
    assert all(all(recombine(pair, chance)) for pair in pairs[:-1] * 3)


def test_recombination_takes_the_place_of_many_epochs_on_a_small_corpus():
    def fitted(size, steps, rare=0.15, **chosen):
        resources = Resources(size, steps, None, Hardware(False, True, 2), ALL, rare_word_share=lambda: rare)
        return resolve(None, chosen, resources)

    assert rare_word_share(Source.of([("A b, a.", "犬犬")] * 6)) == 0.2
    assert fitted(1.5e6, 20_000, rare=0.05).recombination == 0
    assert 0.8 < fitted(1.5e6, 20_000).recombination <= 0.9
    assert fitted(1.5e6, 20_000).dropout < fitted(1.5e6, 20_000, recombination=0.0).dropout
    assert fitted(1e9, 500, recombination=0.5).recombination == 0.5
    others = fitted(15e6, 500), fitted(1e9, 20_000), fitted(2e4, 20_000), fitted(1.5e6, 20_000, augmentation=0.0)
    assert not any(settings.recombination for settings in others)
    assert (fitted(1.5e6, 20_000).width, fitted(1.5e6, 20_000).decoder_layers) == (192, 2)
    narrow = fitted(1.5e6, 1000), fitted(1.5e6, 20_000, rare=0.05), fitted(1.5e6, 20_000, decoder_layers=3)
    assert {settings.width for settings in (*narrow, others[-1])} == {128}


def test_the_plan_follows_the_measured_speed():
    def fitted(seconds_per_token, size=2e8):
        measured = StepTime(0.002, seconds_per_token)
        resources = Resources(size, None, 60, Hardware(True, True, 16), ALL, measure=lambda _: measured)
        settings = resolve(None, {}, resources)
        return settings, resources.planned_steps(settings)

    (slow, slow_steps), (fast, _) = fitted(2e-5, 4e6), fitted(2e-7, 4e6)
    assert 1000 < slow_steps < 1500 and slow.dropout == 0 and slow.warmup_steps == 50
    assert fast.dropout > 0.1 and fast.batch_tokens > slow.batch_tokens
    assert fitted(2e-5)[0].width < fitted(2e-7)[0].width


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("The COVID-19 jab by Moderna", "Vacsaín covid-19 de moderna", "Vacsaín COVID-19 de Moderna"),
        ("Air is free. Air it", "air air", "air air"),
        ("Take B12 and McDonald's A plan", "b12 a mcdonald", "B12 a McDonald"),
    ],
)
def test_copied_words_get_their_capitals_back(source, translation, expected):
    assert with_source_case(source, translation) == expected


def test_a_corpus_in_lower_case_gives_a_model_that_ignores_case(request_for):
    from mtkit.inference.translator import Translator
    from mtkit.recipes.training import train

    pairs = corpus(CIPHERS["latin"], 3100)
    request = request_for(data=pairs[20:], dev=pairs[:20])
    assert train(request).settings["lowercase"]
    tokenizer = Translator(request.output).decoder.tokenizer
    assert tokenizer.pieces([f"<bt> {WORDS[0].upper()}"], 0) == tokenizer.pieces([f"<bt> {WORDS[0]}"], 0)
    assert tokenizer.decode(tokenizer.pieces(["Abc"], 1), 1) == ["Abc"]
    cased = [Pair(pair.source.title(), pair.target) for pair in pairs[20:60]] + pairs[60:]
    assert not train(request_for("cased", data=cased, dev=pairs[:20])).settings["lowercase"]


def test_a_phrase_model_teaches_and_is_not_delivered(request_for):
    from mtkit.recipes.training import train

    pairs, taught = corpus(CIPHERS["latin"], 400), []
    request = request_for(data=pairs[20:], dev=pairs[:20], settings={"recombination": 0.8})
    report = train(request, lambda share, status: taught.append((request.output / "phrase/weights").is_dir()))
    assert taught[-1] and not (request.output / "phrase").exists() and "chosen" not in report.details
