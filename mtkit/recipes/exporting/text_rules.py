"""mtkit's handling of plain text, as tables that other programs can apply.

The tables are found by running mtkit's own functions on short samples, so they follow any change to those.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, product
from string import digits

from mtkit.inference.stages.normalising import Alphabet, normalize_characters, normalize_spaces
from mtkit.models.pretrained.tokenizer import moses_punctuation
from mtkit.recipes.exporting.model import UNKNOWN_LANGUAGE, ExportableModel
from mtkit.text import sentence_words
from mtkit.text.sentences import SentenceSplitter
from mtkit.text.tokens.moses_data import prefix_lines, read_prefixes
from mtkit.text.typography import Typography

# The blocks of Unicode that hold cased letters, spaces, punctuation, ligatures and full-width forms.
_CODE_POINTS = [
    range(1, 0x600),
    range(0x1E00, 0x2200),
    range(0x3000, 0x3040),
    range(0xFB00, 0xFB07),
    range(0xFE00, 0xFFA0),
]
_SPACES = " \xa0\u2007\u202f"
_SIGNS_AFTER_SPACE = ":;!?»%"


def source_replacements(model: ExportableModel) -> dict[str, str]:
    """What to replace in a source after Unicode NFC. The longest match wins, so some entries change nothing."""
    manifest = model.manifest
    alphabet = Alphabet(model.tokenizer.vocabulary, model.languages[0], manifest.pretrained, manifest.config.lowercase)
    punctuation = moses_punctuation() if model.pretrained and model.pretrained.normalize_punctuation else str

    def normalize(text: str) -> str:
        framed = normalize_spaces(normalize_characters(f"|{text}|"))  # so that it is not the start of a sentence
        return punctuation(alphabet.with_known_forms(framed))[1:-1]

    characters = (chr(code) for code in chain(*_CODE_POINTS))
    table = {old: new for old in characters if unicodedata.is_normalized("NFC", old) and (new := normalize(old)) != old}
    for old in _spaces_in_context():
        if (new := normalize(old)) != "".join(table.get(character, character) for character in old):
            table[old] = new
    return table


def _spaces_in_context() -> Iterator[str]:
    for space in _SPACES:
        yield f"«{space}"
        yield from (space + sign for sign in _SIGNS_AFTER_SPACE)
        yield from (space.join(pair) for pair in product(digits, digits))


def compositions(model: ExportableModel) -> dict[str, str]:
    """Unicode NFC for the model's own letters, for a program that only has a table."""
    letters = sorted(set("".join(model.tokenizer.vocabulary)))
    composed = (letter for letter in letters if unicodedata.is_normalized("NFC", letter))
    return {parts: letter for letter in composed if (parts := unicodedata.normalize("NFD", letter)) != letter}


def no_break_spaces(model: ExportableModel) -> dict[str, str]:
    """For each regular expression that finds a space in a translation, the no-break space to put there."""
    return Typography.load(model.folder.preprocessing).patterns(model.languages[1])


def no_break_spaces_at_signs(model: ExportableModel) -> dict[str, str]:
    """The same as a table, without the spaces inside numbers."""
    typography, language = Typography.load(model.folder.preprocessing), model.languages[1]
    samples = (sample for sign in typography.spaces.get(language, {}) for sample in (f" {sign}", f"{sign} "))
    return {old: new for old in samples if (new := typography.apply(language, old)) != old}


def abbreviations(language: str) -> list[str]:
    """The words after which a full stop and a capital do not start a new sentence. Initials are left out."""
    splitter = _splitter(language)
    code = splitter.language or "en"
    words = read_prefixes(prefix_lines(code))[0]
    words.update(sentence_words.TITLES.split(), sentence_words.ABBREVIATIONS.get(code, "").split())
    listed = (
        word for word in words if re.fullmatch(r"[^\W\d][\w.]*", word) and not (len(word) == 1 and word.isupper())
    )
    return sorted(word for word in listed if len(splitter(f"Ask for {word}. Smith")) == 1)


def has_ordinal_stops(language: str) -> bool:
    """Does the language write ordinal numbers with a full stop, as in the German "am 3. Oktober"?"""
    return _splitter(language).language in sentence_words.ORDINAL_LANGUAGES


def _splitter(language: str) -> SentenceSplitter:
    return SentenceSplitter(None if language == UNKNOWN_LANGUAGE else language)
