"""The hints that training adds to sources, and their use in translation."""

import re
from random import Random

import numpy as np
import pytest
from manual import TINY
from support import ROOT, write

import mtkit
from mtkit.inference.decoder import Decoder
from mtkit.models.manifest import TrainResult
from mtkit.terminology.hints import FUZZY_MATCHES, TERMS, match_hint
from mtkit.training.augmentation.guidance import Guide
from mtkit.training.augmentation.lexicon import Lexicon, Pair

WORDS = [a + b + c + "o" for a in "bdfgk" for b in "aeiou" for c in "bdfgk"]
WORDS += [word + ending for word in WORDS for ending in ("ba", "de", "fi")]
TO_TARGET = str.maketrans("bdfgk", "lmnpr")
HINT = re.compile(r"\[\[ (.+?) \| (.+?) \]\]")


def corpus(count, variants):
    """Word for word. Each sentence has `variants` versions, which differ in one word."""
    draw, rows = Random(1), []
    for _ in range(count // variants):
        row = draw.sample(WORDS, 6)
        rows += [" ".join([*row[:3], draw.choice(WORDS), *row[3:]]) for _ in range(variants)]
    return [Pair(row, row.translate(TO_TARGET)) for row in rows]


@pytest.fixture(scope="module")
def lexicon():
    return Lexicon(corpus(2000, 1))


def test_a_hint_gives_the_term_that_the_target_has(lexicon):
    pairs, draw = corpus(200, 1), Random(1)
    guide, unrelated = Guide(lexicon, pairs, 1), 0
    for pair in pairs:
        source, target = guide.add_hints(pair, pair.source, draw, terms=True, match=True)
        assert HINT.search(source) and HINT.sub(r"\1", source) == pair.source
        assert [word[:4] for word in HINT.sub(r"\2", source).translate(TO_TARGET).split()] == [
            word[:4] for word in target.split()
        ]
        unrelated += target != pair.target
    assert 20 < unrelated < 100


def test_only_a_corpus_with_close_matches_trains_them(lexicon):
    pairs = corpus(400, 2)
    varied, repetitive = Guide(lexicon, corpus(400, 1), 1), Guide(lexicon, pairs, 1)
    assert varied.learnt(5000, []) == {TERMS} and repetitive.learnt(5000, []) == {TERMS, FUZZY_MATCHES}
    assert repetitive.learnt(100, []) == set() and varied.learnt(100, [TERMS, FUZZY_MATCHES]) == {TERMS}
    assert not any(match for _, _, match in varied.draw(1000, np.random.default_rng(1)))
    hinted = repetitive.add_hints(pairs[0], pairs[0].source, Random(1), terms=False, match=True)
    assert hinted == (f"{pairs[0].source} || {pairs[1].target}", pairs[0].target)


def test_a_match_is_shown_with_the_mask_tokens_of_its_source():
    assert match_hint("_Copy {a} to <b>{b}</b>", "Vers <b>{b}</b>, _copier {a}") == " || Vers X2, copier X1"


@pytest.mark.parametrize("hints", [[], [TERMS, FUZZY_MATCHES]])
def test_a_model_sees_only_the_hints_that_its_manifest_names(tmp_path, monkeypatch, hints):
    memory = write(tmp_path / "memory.tsv", "en\tfr\none two three four\tun deux trois quatre\n")
    model = mtkit.load(ROOT / "tests/format-1/transformer", threads=1, glossary={"six": "Ω"}, tm=memory)
    model.folder.manifest.result = TrainResult(hints=hints)
    seen, decode = [], Decoder.decode

    def recorded(self, texts, *arguments, **options):
        seen.extend(texts)
        return decode(self, texts, *arguments, **options)

    monkeypatch.setattr(Decoder, "decode", recorded)
    assert "Ω" in model.translate(["one two three five", "one six"])[1]
    assert ("one two three five || un deux trois quatre" in seen) == ("one [[ six | Ω ]]" in seen) == bool(hints)


@pytest.mark.parametrize(("settings", "hints"), [({}, []), ({"hints": True}, [FUZZY_MATCHES, TERMS])])
def test_the_manifest_records_the_hints_that_were_taught(tmp_path, monkeypatch, settings, hints):
    pytest.importorskip("torch")
    monkeypatch.setattr("mtkit.training.augmentation.guidance.MIN_STEPS", 0)
    pairs = corpus(420, 2)
    mtkit.train("en", "fr", pairs[20:], dev=pairs[:20], output=tmp_path, steps=2, settings=TINY | settings)
    assert mtkit.load(tmp_path, threads=1).folder.manifest.result.hints == hints
