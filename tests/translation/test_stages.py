"""Each stage on its own, without a model."""

import string

import numpy as np
import pytest

from mtkit.inference.decoder import Hypothesis
from mtkit.inference.runtimes.numpy.arrays import NumpyArrays
from mtkit.inference.runtimes.search import repeating_ids
from mtkit.inference.stages import casing, segmenting
from mtkit.inference.stages.alignment import TOKEN, Alignment
from mtkit.inference.stages.checking import check, without_invented
from mtkit.inference.stages.joining import Line, join
from mtkit.inference.stages.marking import Marked, mark
from mtkit.inference.stages.masking import Sentence, mask
from mtkit.inference.stages.normalising import Alphabet, normalize_characters, normalize_spaces
from mtkit.inference.stages.placement import place
from mtkit.inference.stages.restoring import _insertions, _restored
from mtkit.text.spans import SpanFinder

ALPHABET = Alphabet(["<unk>", "<0x3C>", "▁the", *string.ascii_letters, *string.digits, *".,'\"-’é"], "en")


def marked(text):
    return mark(text, SpanFinder().find(text))


def masked(text, **options):
    return mask(Sentence(marked(text)), **options)


def test_text_is_normalised_to_the_characters_of_the_model():
    text = normalize_spaces(normalize_characters("It’s\xa0a  “ca\xadfe\u0301” – ﬁne…"))
    assert ALPHABET.with_known_forms(text) == 'It\'s a "café" - fine...'
    assert normalize_spaces("Oui\xa0: 1\u202f000") == "Oui\xa0: 1\u202f000"


def test_words_and_symbols_that_the_model_lacks_are_protected():
    protected = ALPHABET.protect_unknown(Marked("From Tromsø to Нижний Новгород < 5€, café 東京"))
    assert [span.text for span in protected.spans] == ["Tromsø", "Нижний Новгород", "<", "5€", "東京"]
    protected = ALPHABET.protect_unknown(Marked("R&D at 5 km/h, cats/dogs, 5 < 6"))
    assert [span.text for span in protected.spans] == ["R&D", "km/h", "/", "5 < 6"]


@pytest.mark.parametrize(
    ("line", "language", "expected"),
    [
        (" Dr. Li is in.  Ask her. ", "en", ["Dr. Li is in.", "Ask her."]),
        ("MR. LI IS IN. ASK HIM.", "en", ["MR. LI IS IN.", "ASK HIM."]),
        ("it rains. we stay in", "en", ["it rains.", "we stay in"]),
        ("Am 3. Mai regnet es. Gut.", "de", ["Am 3. Mai regnet es.", "Gut."]),
        ("1. Open it. 2.1. Close it.", "en", ["Open it.", "Close it."]),
        ("3. Mai ist gut.", "de", ["3. Mai ist gut."]),
        ("下雨了。我们不去。", "zh", ["下雨了。", "我们不去。"]),
        ("Τι κάνεις; Καλά.", "el", ["Τι κάνεις;", "Καλά."]),
        ("Open %s. {n} files are left", "en", ["Open %s.", "{n} files are left"]),
        ("<p><b>One. Two</b> more.<br>- Three 😀</p>", "en", ["One.", "Two</b> more.", "Three"]),
        ("<b>Go.</b> <i>Stop</i> here\nNow", "en", ["Go.", "<i>Stop</i> here", "Now"]),
    ],
)
def test_sentences_lose_nothing_and_leave_outer_tags_and_spaces(line, language, expected):
    blocks = segmenting.blocks(marked(line))
    parts = [segmenting.trimmed(one, language) for block in blocks for one in segmenting.sentences(block, language)]
    assert [words.restored() for _, words, _ in parts if words.text] == expected
    assert "".join(piece.restored() for part in parts for piece in part) == line


def test_which_texts_are_in_capitals_or_title_case():
    assert casing.is_uppercase("TWO MEN AT McDONALD'S") and not casing.is_uppercase("The EU and NATO")
    assert casing.is_title_case("A Long-haired Man with a Dog") and not casing.is_title_case("Anna visits New York")
    assert not casing.is_title_case("Say Guten Tag to the New York team")
    assert casing.uppercased("iki", "tr") == "İKİ"


@pytest.mark.parametrize(
    ("line", "seen"),
    [
        ("Give {count} apples to %s.", "Give X1 apples to X2."),
        ("The X1 costs %d%% on %Y-%m-%d", "The X1 costs X2 on X3"),
        ("Click <b>Save</b> 😀 or <code>quit</code>", "Click Save or X1"),
        ("<b>S</b>ave it<x/>now, caf&eacute;", "Save it now, café"),
        ("E&xit %dpx", "Exit X1 px"),
    ],
)
def test_what_the_model_sees(line, seen):
    assert masked(line).text == seen


@pytest.mark.parametrize(
    ("output", "faults"),
    [
        ("Donne trois x2 à X1.", []),
        ("Donne 3 X1 à X1.", ["lost_spans"]),
        ("Donne 4 X1 à X2.", ["lost_numbers"]),
        ("Donne 3 X1 à X2 %d X3.", ["invented"]),
        ("Donne 3 X1 à X2 " + "de la " * 9, ["looping"]),
    ],
)
def test_faults_of_an_output(output, faults):
    found = check(masked("Give 3 {things} to %s."), Hypothesis(output, 0))
    assert [name for name, value in found._asdict().items() if value] == faults


@pytest.mark.parametrize(
    ("line", "sound", "wrong", "fault"),
    [
        ("It is $15 or £12.", "15 dollars ou 12 £.", "15 livres ou 12 livres.", "lost_numbers"),
        ("Come at 2:15 pm.", "Viens à 14 h 15.", "Viens à 2 :15.", "lost_numbers"),
        ("Add 1/4 cup.", "Ajoutez 1/4 de tasse.", "Ajoutez un/quatre tasse.", "lost_numbers"),
        ("Use Python 3.11 or 2.5 GB.", "Python 3.11 ou 2,5 Go.", "Python 3,11 ou 2,5 Go.", "lost_numbers"),
        ("See two hundred in 5.", "Voir 200 dans 5.", "Voir 5. 5.", "extra_numbers"),
        ("No.", "Non.", "No. 2001/108", "extra_numbers"),
        ("It is " + "long, " * 40 + 'he said."', "x" * 200 + ". »", "x" * 200 + ")", "cut_short"),
    ],
    ids=["currency", "time", "fraction", "version", "repeated", "added", "unfinished"],
)
def test_outputs_that_change_the_meaning(line, sound, wrong, fault):
    assert not getattr(check(masked(line), Hypothesis(sound, 0)), fault)
    assert getattr(check(masked(line), Hypothesis(wrong, 0)), fault)


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        (["« Stop.", "Attends."], "« Stop. Attends. »"),
        (["„Halt.", "Warte."], "„Halt. Warte.“"),
        (["«Stop.", "Attends.»"], "«Stop. Attends.»"),
        (["«Stop.»", "Attends."], "«Stop.» Attends."),
    ],
)
def test_a_quotation_of_several_sentences_is_closed(outputs, expected):
    line = Line([Sentence(Marked('"Stop.')), Sentence(Marked('Wait."'))], ["", " ", ""])
    assert join(line, [[Hypothesis(output, 0.0)] for output in outputs], 1, 1.0)[0].text == expected


def test_only_named_or_numbered_placeholders_may_change_places():
    swapped = Hypothesis("X2 de X1", 0)
    for line, lost in (("%s has %d", [0, 1]), ("{} has {}", [0, 1]), ("%1$s has %2$d", []), ("{a} has %s", [])):
        assert check(masked(line), swapped).lost_spans == lost


def test_invented_spans_are_removed():
    assert without_invented("Open X1", "~Ouvrir <b>X1 %s X2 {") == "Ouvrir X1"


@pytest.mark.parametrize(
    ("line", "output", "links", "expected"),
    [
        ("a <b>red</b> <i>car</i>", "une voiture rouge", [0, 2, 1], "une <i>voiture</i> <b>rouge</b>"),
        ("a <a>red <i>car</i></a>.", "une voiture rouge.", [0, 2, 1, 3], "une <a><i>voiture</i> rouge</a>."),
        ("the <b>man</b> runs", "l'homme court", [0, 0, 1, 2], "l'<b>homme</b> court"),
        ("she 😀 sings<x/>.", "elle chante.", [0, 1, 2], "elle 😀 chante<x/>."),
        ("%s owes {n}", "X2 dus par X1", [2, 1, 1, 0], "{n} dus par %s"),
        ("see http://a.org/b now", "voirX1-le", [0, 1, 2, 2], "voir http://a.org/b -le"),
        ("&Help", "Aide", [0], "&Aide"),
        ("&Quit", "Tout quitter", [0, 0], "Tout &quitter"),
        ("&Help", "帮助", [0, 0], "帮助(&H)"),
    ],
)
def test_spans_are_placed_and_restored(line, output, links, expected):
    source = masked(line)
    tokens = list(TOKEN.finditer(source.text)), list(TOKEN.finditer(output))
    alignment = Alignment(*tokens, np.eye(len(tokens[0]))[links] + 1e-9)
    edits = _insertions(source.sentence.marked, output, tokens[1], place(source, alignment, {}))
    assert _restored(source, output, edits, "fr") == expected


@pytest.mark.parametrize(
    ("sources", "between", "outputs", "expected"),
    [
        (["A.", "B."], "  ", ["C.", "D."], "C.  D."),
        (["下雨了。", "好。"], "", ["It rains.", "Good."], "It rains. Good."),
        (["It rains.", "Good."], " ", ["下雨了。", "好。"], "下雨了。好。"),
    ],
)
def test_sentences_are_joined_as_their_script_is_written_and_scored_as_one(sources, between, outputs, expected):
    line = Line([Sentence(Marked(source)) for source in sources], ["", between, ""])
    (joined,) = join(line, [[Hypothesis(outputs[0], 0, (), -1, 1)], [Hypothesis(outputs[1], 0, (), -5, 3)]], 1, 1.0)
    assert (joined.text, joined.score) == (expected, -1.5)


def test_the_search_blocks_repeated_ngrams():
    ids = repeating_ids(np.array([[1, 5, 6, 7, 5, 6], [1, 4, 5, 6, 7, 8]]), 3, NumpyArrays())
    assert ids.tolist() == [[0, 7, 0, 0], [0, 0, 0, 0]]
