"""Data augmentation, on an artificial language pair whose word alignment is known."""

import re
from itertools import islice
from random import Random

import numpy as np
import pytest

from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.translator import Translator
from mtkit.models.tokens import UNK
from mtkit.recipes.training import Part, Request, train
from mtkit.streams import Source
from mtkit.text.spans import mask_token
from mtkit.training import batches as batching
from mtkit.training.augmentation import copying, noise
from mtkit.training.augmentation.lexicon import Lexicon, Pair
from mtkit.training.batches import batches

SYLLABLES = [consonant + vowel for consonant in "bdfgk" for vowel in "aeio"]
WORDS = [first + second for first in SYLLABLES for second in SYLLABLES]
TO_TARGET = str.maketrans("bdfgk", "lmnpr")
MASK_TOKEN = re.compile(r"X\d+")


def corpus(count, seed=0, reverse=False):
    """Word for word, in the same order or the opposite one."""
    draw = Random(seed)
    rows = [draw.sample(WORDS, draw.randint(4, 7)) for _ in range(count)]
    return [
        Pair(" ".join(row) + ".", " ".join(row[:: -1 if reverse else 1]).translate(TO_TARGET) + ".") for row in rows
    ]


def translated(text):
    return " ".join(word.translate(TO_TARGET) if word.rstrip(".") in WORDS else word for word in text.split(" "))


@pytest.fixture(scope="module")
def lexicon():
    return Lexicon(corpus(2000))


@pytest.mark.parametrize("add", [copying.add_mask_tokens, copying.add_name, copying.add_number])
def test_copied_text_is_put_at_aligned_positions(lexicon, add):
    draw, originals = Random(1), corpus(300, seed=1)
    changed = [new for pair in originals if (new := add(pair, draw, lexicon)) != pair]
    assert len(changed) > 280
    for source, target in changed:
        assert translated(source) == target
        found = MASK_TOKEN.findall(source)
        assert found == [mask_token(index) for index in range(len(found))]


def test_alignment_follows_the_words_and_not_their_positions():
    lexicon, draw = Lexicon(corpus(2000, reverse=True)), Random(1)
    named = [copying.add_name(pair, draw, lexicon) for pair in corpus(200, seed=1, reverse=True)]
    right = [source[:-1].split() for source, target in named if _same_words_reversed(source, target)]
    assert len(right) > 190 and sum(not set(words) <= set(WORDS) for words in right) > 150


def _same_words_reversed(source, target):
    """A name of two words keeps its own order."""
    words = (re.sub(r"(?:[A-Z]\w+ ?)+", "NAME ", text[:-1]).split() for text in (translated(source), target))
    return next(words) == next(words)[::-1]


def test_names_are_not_copied_between_scripts():
    cyrillic = [
        Pair(source, target.translate(str.maketrans("lmnpraeio", "лмнпраеио"))) for source, target in corpus(2000)
    ]
    lexicon, draw = Lexicon(cyrillic), Random(1)
    assert all(copying.add_name(pair, draw, lexicon) == pair for pair in cyrillic[:100])
    assert all("X1" in copying.add_mask_tokens(pair, draw, lexicon).target for pair in cyrillic[:100])


@pytest.mark.parametrize(
    ("pair", "masked"),
    [
        (("Copy {a} to {b}", "Vers {b}, copier {a}"), ("Copy X1 to X2", "Vers X2, copier X1")),
        (
            ("%s of %s, at https://example.org/a.", "%s sur %s, à https://example.org/a."),
            ("X1 of X2, at X3.", "X1 sur X2, à X3."),
        ),
        (("{count} of %d", "{compte} sur %d"), ("{count} of X1", "{compte} sur X1")),
        (("&Open file", "Ouvrir le &fichier"), ("Open file", "Ouvrir le fichier")),
        (("Click <b>here</b>", "Cliquez <b>ici</b>"), ("Click <b>here</b>", "Cliquez <b>ici</b>")),
    ],
)
def test_spans_that_both_sides_have_are_masked(pair, masked):
    assert copying.mask_shared_spans(Pair(*pair), copying.find_spans(pair[0])) == masked


def test_noise_leaves_the_translation_names_and_numbers_alone():
    pair, draw = (
        Pair("Yesterday, Marie didn't count 1,250 écoliers.", "Hier, Marie n'a pas compté 1 250 pupils."),
        Random(1),
    )
    for augment in (noise.typos, noise.chat_style, noise.recase_word):
        results = {augment(pair, draw) for _ in range(200)}
        assert len(results) > 1
        assert all(
            target == pair.target and "1,250" in source and "marie" in source.lower() for source, target in results
        )
    assert all("Marie" in noise.typos(pair, draw).source for _ in range(200))
    assert noise.drop_final_stop(pair, draw) == (pair.source[:-1], pair.target[:-1])
    for kept in (Pair("Wait...", "Attendez..."), Pair("Save as.", "Enregistrer sous")):
        assert noise.drop_final_stop(kept, draw) == noise.chat_style(kept, draw) == kept


def test_no_text_breaks_an_augmentation(lexicon):
    draw = Random(1)
    parts = [*WORDS[:8], *"  ..,'-?İßǅ好。\u0301\xa0", "e\u0301te\u0301", "12", "X1", "{}", "aaa"]
    for _ in range(3000):
        source = "".join(draw.choices(parts, k=draw.randint(1, 9))).strip() or "."
        pair = Pair(source, source.translate(TO_TARGET))
        results = [add(pair, draw, lexicon) for add in (copying.add_mask_tokens, copying.add_name, copying.add_number)]
        for step in (noise.typos, noise.chat_style, noise.recase_word, noise.drop_final_stop, noise.uppercase):
            results.append(step(pair, draw))
        assert all(side.strip() for result in results for side in result)


def request(output, small, pairs, steps, settings=(), **options):
    pytest.importorskip("torch")
    settings = small | {"vocab_size": 1200, "dropout": 0.0} | dict(settings)
    dev = Source.of(corpus(10, seed=9))
    return Request(("en", "fr"), Source.of(pairs), output, dev, settings=settings, steps=steps, **options)


@pytest.fixture
def job_of(monkeypatch):
    """The Job that a request hands to the trainer."""

    class PreparedError(Exception):
        pass

    def stop(job, adapter, on_event):
        raise PreparedError(job)

    def prepare(request):
        monkeypatch.setattr("mtkit.training.torch_engine.train", stop)
        with pytest.raises(PreparedError) as prepared:
            train(request)
        return prepared.value.args[0]

    return prepare


def test_batches_keep_their_tags_and_depend_only_on_the_seed_and_position(tmp_path, small, job_of, monkeypatch):
    from mtkit.training.augmentation.augmenter import Augmenter

    synthetic = Part(Source.of(corpus(500, seed=2)), tag="<bt>")
    options = {"corpora": [synthetic], "bidirectional": True}
    job = job_of(request(tmp_path / "model", small, corpus(1000), 10, {"augmentation": 20.0}, **options))
    monkeypatch.setattr(batching, "MAX_AUGMENTED_WINDOW", 300)
    monkeypatch.setattr("mtkit.streams.parallel.WARM_UP", 0.0)

    def stream(count, seed=1, start=(0, 0), workers=1):
        augmenter = Augmenter(job, lambda part: job.tokenizer.directed(job.directions[part]))
        return list(islice(batches(job.corpus, 256, seed, start, augmenter, workers), count))

    def contents(taken):
        return [corpus.take(pairs).tolist() for corpus, pairs, _ in taken]

    first = stream(100)
    assert contents(first) == contents(stream(100, workers=2)) != contents(stream(100, seed=2))
    assert contents(first[41:]) == contents(stream(59, start=first[40].position))
    texts = []
    for window, pairs, _ in first:
        assert len(pairs) * (window.lengths(pairs).max() + 1) <= 256
        for pair in pairs[:, None]:
            pieces = [job.tokenizer.vocabulary[number] for number in window.take(pair)]
            tags = [piece for piece in pieces if re.fullmatch("<(2..|bt)>", piece)]
            assert tags == pieces[: len(tags)] == [["<2fr>"], ["<2fr>", "<bt>"], ["<2en>"]][window.part_of(pair)[0]]
            texts += job.tokenizer.decode([pieces], 0)
    assert 0.05 < np.mean(["X1" in text for text in texts]) < 0.3
    assert all(text.count("X1") in (0, 2) for text in texts)


def test_no_target_gets_a_character_that_the_model_cannot_write(tmp_path, small, job_of):
    from mtkit.training.augmentation.augmenter import Augmenter

    job = job_of(request(tmp_path / "model", small, corpus(1000), 10, {"augmentation": 100.0, "vocab_size": 60}))
    window = Augmenter(job, lambda part: job.tokenizer)(np.arange(1000), [1])
    is_target = np.repeat(np.tile([False, True], 1000), np.diff(window.bounds))
    assert "X" not in job.tokenizer.vocabulary and UNK not in window.ids[is_target]


@pytest.mark.parametrize("subword_dropout", [0.0, 0.1])
def test_resuming_is_exact(tmp_path, small, subword_dropout):
    settings = {"augmentation": 50.0, "schedule": "constant", "subword_dropout": subword_dropout}

    def weights(name, *budgets):
        for steps in budgets:
            train(request(tmp_path / name, small, corpus(400), steps, settings))
        return (tmp_path / name / "weights" / "model.safetensors").read_bytes()

    assert weights("whole", 30) == weights("resumed", 11, 30)


def test_a_model_learns_to_copy_mask_tokens_that_its_corpus_lacks(tmp_path, small):
    settings = {"augmentation": 10.0, "width": 64, "batch_tokens": 1024, "learning_rate": 0.012}
    train(request(tmp_path / "model", small, corpus(8000), 600, settings))
    sources = [re.sub(r" \w+ ", " X1 ", source, count=1) for source, _ in corpus(50, seed=5)]
    translator = Translator(tmp_path / "model", options=RuntimeOptions(threads=1))
    outputs = [best.text for best, *_ in translator.decoder.decode(sources, SearchOptions(beam=1))]
    assert np.mean([output == translated(source) for source, output in zip(sources, outputs, strict=True)]) > 0.6
