import json
import shutil

import numpy as np
import pytest
from phrase.toy import pairs
from support import mtkit, write

from mtkit.backends import phrase
from mtkit.errors import DataError, UsageError
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.translator import Translator
from mtkit.models.folder import ModelFolder
from mtkit.recipes.finetuning import Adaptation, finetune
from mtkit.recipes.training import Part, Request, dry_run, train
from mtkit.simultaneous.model import load_model
from mtkit.smt.model import PhraseModel, load_arrays, save_arrays
from mtkit.smt.tokenizer import WordTokenizer
from mtkit.streams import Source
from mtkit.training import phrase as training

PAIRS = pairs(500)
DEV, TEST, TRAIN = PAIRS[:20], PAIRS[20:60], PAIRS[60:]


def request(path, data=TRAIN, **options):
    return Request(["en", "fr"], Source.of(data), path, Source.of(DEV), "phrase", **{"steps": 2, **options})


def translated(model, lines, **options):
    return Translator(model).translate(lines, **options)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("phrase") / "model"
    train(request(path))
    return path


def test_the_commands_train_and_translate_raw_text(tmp_path):
    data = write(tmp_path / "pairs.tsv", "".join(f"<bt> {source}\t{target}\r\n" for source, target in TRAIN))
    assert "dev BLEU 100" in mtkit("train", "en", "fr", data, "--backend", "phrase", "-o", tmp_path / "m").err
    moved = (tmp_path / "m").rename(tmp_path / "moved")
    shutil.rmtree(moved / "work")
    sources, targets = zip(*TEST, strict=True)
    odd = ["", "The man sells a Zeppelin, 東京 <unk>.", " ".join(sources)]
    result = mtkit("translate", moved, "--no-split", stdin="\n".join([*sources, *odd]))
    assert result.lines == [*targets, "", "Le homme vend un Zeppelin, 東京 <unk>.", " ".join(targets)]
    assert "1 line(s) too long" in result.err


def test_lists_are_distinct_and_led_by_the_best_on_any_number_of_threads(model):
    lines = [source for source, _ in TEST]
    translators = (Translator(model, options=RuntimeOptions(threads=threads)) for threads in (1, 3))
    one, three = (translator.search(lines, SearchOptions(nbest=5)) for translator in translators)
    assert one == three
    assert [found[0].text for found in one] == translated(model, lines)
    assert all(len({hypothesis.text for hypothesis in found}) == 5 for found in one)


def test_a_lengthened_run_ends_like_a_long_one(model, tmp_path):
    train(request(tmp_path / "m", steps=1))
    train(request(tmp_path / "m"))
    for name in ("weights.json", "phrases.npz"):
        assert (tmp_path / "m/weights" / name).read_bytes() == (model / "weights" / name).read_bytes()
    assert [json.loads(line)["step"] for line in (tmp_path / "m/metrics.jsonl").read_text().splitlines()] == [0, 1, 2]


def test_a_budget_too_short_for_the_corpus_takes_a_sample_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "MIN_SAMPLE_WORDS", 2000)
    report = train(request(tmp_path / "m", steps=None, minutes=0.0001))
    assert report.details["dev_score"] is None
    assert 100 < ModelFolder.open(tmp_path / "m").manifest.result.sampled_pairs < len(TRAIN)
    assert translated(tmp_path / "m", [TRAIN[0][0]]) == [TRAIN[0][1]]


def test_the_weight_of_a_corpus_decides_between_two_translations(tmp_path):
    other = [(source, target.replace("bateau", "navire")) for source, target in TRAIN if "boat" in source]
    dev = Source.of([pair for pair in DEV if "boat" not in pair[0]])
    for weight, word in ((20, "navire"), (0.05, "bateau")):
        parts = [Part(Source.of(other), weight)]
        train(Request(["en", "fr"], Source.of(TRAIN), tmp_path / word, dev, "phrase", minutes=0.0001, corpora=parts))
        assert word in translated(tmp_path / word, ["The man sells a boat."])[0]


def test_words_keep_lower_case_and_scripts_without_spaces(tmp_path):
    texts = [["the cat sat.", "a dog, then"], ["我们去学校。", "ไปโรงเรียน"]]
    WordTokenizer.learn(lambda side: [texts[side]], ["en", "zh"], tmp_path)
    words = WordTokenizer.load(tmp_path)
    assert words.pieces(texts[1], 1)[0] == list("我们去学校。")
    assert [words.decode(words.pieces(lines, side), side) for side, lines in enumerate(texts)] == texts


def test_thai_keeps_its_own_spaces_and_gains_none(tmp_path):
    clauses = {"it rains": "ฝนตก", "we eat": "เรากิน", "I use Linux": "ฉันใช้Linux", "he has 3 cats": "เขามีแมว 3 ตัว"}
    pairs = [(f"{a} , {b}", f"{clauses[a]} {clauses[b]}") for a in clauses for b in clauses if a != b]
    data = write(tmp_path / "pairs.tsv", "".join(f"{source}\t{target}\n" for source, target in pairs[1:]))
    dev = write(tmp_path / "dev.tsv", "it rains\tฝนตก\n")
    mtkit("train", "en", "th", data, "--dev", dev, "--backend", "phrase", "--steps", 1, "-o", tmp_path / "m")
    sources, targets = zip(*pairs[1:], strict=True)
    assert translated(tmp_path / "m", sources) == list(targets)

    words = WordTokenizer.load(tmp_path / "m/preprocessing")
    assert words.decode([["a", *words.pieces(["ก ข"], 1)[0], "b"]], 0) == ["a กข b"]  # copied into English


@pytest.mark.parametrize(
    ("file", "name", "damage"),
    [
        ("phrases.npz", "ids", lambda ids: ids + 10**6),
        ("phrases.npz", "ids", lambda ids: -ids),
        ("phrases.npz", "bounds", lambda bounds: np.append(0 * bounds[:-1], bounds[-1])),
        ("phrases.npz", "scores", lambda scores: scores * np.nan),
        ("phrases.npz", "sources", lambda sources: sources[1:]),
        ("phrases.npz", "sources", lambda sources: sources.astype(object)),
        ("language.npz", "entries", lambda entries: entries[3:]),
        ("language.npz", "entries", lambda entries: entries["chance"]),
    ],
)
def test_damaged_arrays_are_refused_before_any_search(model, tmp_path, file, name, damage):
    """Whoever makes such a file can also update its checksum."""
    path = shutil.copytree(model, tmp_path / "m") / "weights" / file
    arrays = load_arrays(path)
    save_arrays(path, arrays | {name: damage(arrays[name])})
    with pytest.raises(DataError, match=f"{file} is missing or damaged"):
        PhraseModel.load(path.parent, len(WordTokenizer.load(model / "preprocessing").vocabulary))


@pytest.mark.parametrize("file", ["weights/weights.json", "weights/phrases.npz", "preprocessing/words.json"])
def test_cut_or_newer_files_are_named(model, tmp_path, file):
    path = shutil.copytree(model, tmp_path / "m") / file
    for content, words in ((path.read_bytes()[:100], "damaged"), (b'{"format": 99}', "upgrade|damaged")):
        with pytest.raises(DataError, match=f"{write(path, content).name}.*({words})"):
            translated(tmp_path / "m", ["The man."])


def test_what_a_phrase_model_cannot_do_is_refused(model, tmp_path, monkeypatch):
    assert "5-gram" in dry_run(request(tmp_path / "m"))
    with pytest.raises(UsageError, match="does not support --sample"):
        translated(model, ["The man."], sample=True)
    with pytest.raises(UsageError, match="is not a Transformer"):
        load_model(Translator(model))
    with pytest.raises(UsageError, match="phrase"):
        finetune(Adaptation(str(model), Source.of(TRAIN), tmp_path / "m"))
    monkeypatch.setattr(phrase, "MAX_BYTES", 1000)
    with pytest.raises(DataError, match="trains in memory"):
        train(request(tmp_path / "m"))
    assert not (tmp_path / "m").exists()


def test_copied_names_keep_their_capitals_after_training_on_lower_case(tmp_path):
    data = [
        (f"{source} {number}".lower(), f"{target} {number}".lower()) for source, target in TRAIN for number in range(8)
    ]
    train(request(tmp_path / "model", data, steps=1))
    (output,) = translated(tmp_path / "model", ["the man sells a Zeppelin in the Louvre."])
    assert output.lower() == "le homme vend un zeppelin dans le louvre."
    assert "Zeppelin" in output and "Louvre" in output
