"""Subwords become final words, under each kind of preprocessing."""

import pytest

from mtkit.evaluation.latency import units
from mtkit.simultaneous.drafts import Draft, WordBoundaries
from mtkit.streams import Source
from mtkit.text.preprocessor import Preprocessor

SEEN = ["L'homme dit : il pleut, hélas (encore).", "The man's dog isn't here, is it?", "今天下雨了。", "le chat dort"]


def written(preprocessor, word_boundaries, line):
    """Each word, asked for one at a time from a model that would write this line."""
    pieces, words = preprocessor.pieces([line], 1)[0], []
    while (start := words[-1].end if words else 0) < len(pieces):
        draft = Draft(
            0, 0, (), False, pieces[:start], wanted=1, limit=999, word_boundaries=word_boundaries, start=start
        )
        assert not start or word_boundaries.can_follow_word(pieces[start])
        assert any(map(draft.add_piece, [*pieces[start:], None]))
        words += draft.words
    return words


@pytest.mark.parametrize("subwords", ["spm-bpe", "bpe"])
@pytest.mark.parametrize("rewritten", [False, True])
def test_words_are_those_of_the_raw_text(tmp_path, subwords, rewritten):
    source, steps = Source.of([(line, line) for line in SEEN * 5]), {"tokenize": rewritten, "truecase": rewritten}
    size = 30 if subwords == "bpe" else 330
    preprocessor = Preprocessor.learn(source, ["en", "en"], tmp_path, subwords=subwords, vocab_size=size, **steps)

    def word_boundaries(unit):
        return WordBoundaries(preprocessor, unit, marks_joins=subwords == "bpe", rewritten=rewritten)

    for line in SEEN[1], 'Ünïcode, "quoted" (twice) ☃ now. It costs $5!':
        assert [word.units for word in written(preprocessor, word_boundaries("word"), line)] == [
            [w] for w in line.split()
        ]
    line = "今天 my PC 坏了。"
    words = written(preprocessor, word_boundaries("char"), line)
    assert "".join(word.text for word in words) == preprocessor.decode(preprocessor.pieces([line], 1), 1)[0]
    assert [unit for word in words for unit in word.units] == units(line, "char") and len(words) > 6
