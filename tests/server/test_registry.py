import random
from xml.etree import ElementTree

import pytest
from support import ROOT, write

from mtkit.documents.strings import XmlFragment
from mtkit.documents.tagging import translate_segments
from mtkit.errors import DataError, UsageError
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.server.languages import tags_for
from mtkit.server.registry import Registry
from mtkit.server.terminology import add_terminology
from mtkit.server.warm_up import warm_up
from mtkit.text.subwords.spm import SentencePieces


@pytest.mark.parametrize(
    ("code", "tags", "read", "written"),
    [
        ("EN-US", ["en"], ["en"], ["en"]),
        ("eng", ["en"], ["en"], ["en"]),
        ("PT", ["pt-BR"], ["pt-BR"], ["pt-BR"]),
        ("pt_BR", ["pt", "pt-BR", "pt-PT"], ["pt-BR", "pt", "pt-PT"], ["pt-BR", "pt"]),
        ("PT-PT", ["pt-BR"], ["pt-BR"], []),
        ("ZH-HANT", ["zh"], ["zh"], []),
        ("ZH", ["zh-Hant", "zh-Hans"], ["zh-Hans", "zh-Hant"], ["zh-Hans", "zh-Hant"]),
        ("zh-TW", ["zh", "zh-Hant"], ["zh-Hant", "zh"], ["zh-Hant"]),
        ("zt", ["zh", "zh-Hant"], ["zh-Hant", "zh"], ["zh-Hant"]),
        ("ES-419", ["es"], ["es"], ["es"]),
        ("en-Abcd", ["en"], [], []),
        ("", ["en"], [], []),
    ],
)
def test_language_codes(code, tags, read, written):
    assert tags_for(code, tags, writing=False) == read and tags_for(code, tags, writing=True) == written


def test_a_direct_model_is_preferred_and_then_english_as_the_pivot(relabelled):
    pairs = [("ga", "fr"), ("fr", "de"), ("ga", "en-GB"), ("en", "de"), ("en", "fr")]
    registry = Registry([str(relabelled(*pair)) for pair in pairs])
    assert [(step.source, step.target) for step in registry.route("ga", "de").steps] == pairs[2:4]
    assert len(registry.route("GA", "FR").steps) == 1 and registry.route("de", "de").steps == ()


def test_choosing_directions(models):
    names = list(map(str, models))
    assert Registry(names[1:], targets=["de"]).reachable == {"en": ["de"], "fr": ["pt-BR"]}
    assert Registry([str(ROOT / "tests/format-1/pretrained")]).reachable == {"en": ["fr"]}
    with pytest.raises(UsageError, match="none of the directions"):
        Registry(names[1:], targets=["ja"])
    with pytest.raises(UsageError, match="no model translates from fr, only from en; drop fr from --from"):
        Registry(names[:1], sources=["fr"], targets=["en"])
    with pytest.raises(UsageError, match="an earlier model"):
        Registry(names[1::-1])


def test_after_the_warm_up_each_core_has_a_decoder_and_nothing_is_loaded_again(models):
    registry = Registry([str(models[0])], options=RuntimeOptions(device="cpu", threads=2))
    (model,), (direction,) = registry.models, registry.directions()
    warm_up(model, SearchOptions())
    loaded = model.runtime._model
    assert loaded.num_translators == 2 and direction.translator is model
    model.search(["one <b>two</b> three", *(f"one {'two ' * count}" for count in range(40))])
    assert model.runtime._model is loaded


def test_short_requests_never_start_the_word_cache(french):
    subwords = SentencePieces((french.folder.preprocessing / "subwords.model").read_bytes())
    subwords.cache_after = 100_000
    for _ in range(500):
        subwords.encode(["one two three"] * 20)
    assert not subwords._caching


def test_a_glossary_goes_only_to_its_own_directions(models, tmp_path, monkeypatch):
    monkeypatch.setattr("mtkit.terminology.store.cache_folder", lambda name: tmp_path / "cache" / name)

    def added(name, text):
        registry = Registry(list(map(str, models)))
        add_terminology(registry, [str(write(tmp_path / name, text))])
        return {one.target: list(one.translator.glossary) for one in registry.directions() if one.translator.glossary}

    assert added("a.csv", "fr,en\npaire,two\n") == {"fr": [("two", "paire")]}
    assert added("b.csv", "en,fr,de\ntwo,paire,Paar\n") == {"fr": [("two", "paire")], "de": [("two", "Paar")]}
    with pytest.raises(UsageError, match="does not state its languages"):
        added("c.tsv", "two\tpaire\n")
    with pytest.raises(DataError, match="no entries for any model"):
        added("d.csv", "en,ja\ntwo,二\n")


def translated(xml, translate, **tags):
    adapter = XmlFragment(xml, **tags)
    translate_segments(adapter.segments, lambda texts: list(map(translate, texts)))
    return adapter.render().decode()


@pytest.mark.parametrize(
    ("xml", "tags", "seen"),
    [
        ('Hello <x id="6"></x> &amp; <b>you</b>.', {"ignored": ["x"]}, ["Hello {x1} &amp; <g2>you</g2>."]),
        ("<r><a>The firm</a> <a>said so.</a></r>", {}, ["The firm", "said so."]),
        ("<r><a>The firm</a> <a>said so.</a></r>", {"non_splitting": ["a"]}, ["<g1>The firm</g1> <g2>said so.</g2>"]),
        ("<名前 a='>'>A < b</名前><_x><![CDATA[<c>]]></_x>", {}, ["A < b"]),
        ("One <s>two</s> three", {"splitting": ["s"]}, ["two", "One", "three"]),
        ("<script>Use &product; <i>now</i></script><!-- no -->", {}, ["Use {x1} <g2>now</g2>"]),
    ],
)
def test_what_the_model_sees_of_xml(xml, tags, seen):
    texts = []
    assert translated(xml, lambda text: texts.append(text) or text, **tags) == xml and texts == seen


def test_xml_stays_well_formed_whatever_the_model_writes():
    generator = random.Random(1)

    def content(depth):
        names = generator.choices(["b", "p", "x", "br", "link"], k=generator.randrange(depth + 1))
        elements = [f"<{name} k='&lt;'>{content(depth - 1)}</{name}>" for name in names]
        return "".join(part + generator.choice(["", " ", "a &amp; b ", "<e/>"]) for part in ["", *elements])

    def garble(text):
        words = [*text.split(), "<", "&", "</g1>", "]]>"]
        return " ".join(generator.sample(words, len(words) - generator.randrange(3)))

    for _ in range(200):
        xml = f"<r>{content(3)}</r>"
        trees = [ElementTree.fromstring(text) for text in (xml, translated(xml, garble, ignored=["x"]))]
        before, after = (sorted((one.tag, one.get("k", "")) for one in tree.iter()) for tree in trees)
        assert before == after
