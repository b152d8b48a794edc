"""Text that a model must copy: mask tokens for protected spans, unseen names and numbers."""

import unicodedata
from collections.abc import Sequence
from random import Random

from mtkit.text.spans import Span, SpanFinder, mask_token
from mtkit.training.augmentation.lexicon import Lexicon, Link, Pair, Word

Range = tuple[int, int]
Edit = tuple[Range, Range, str]  # the characters of the source and of the target to replace, and the new text

COUNTS = (1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 6)  # the number of mask tokens in a pair is drawn from these

_NOT_MASKED = ("tag", "icu")  # translation takes these out of the sentence, and puts them back afterwards
find_spans = SpanFinder().find


def mask_shared_spans(pair: Pair, source_spans: Sequence[Span]) -> Pair:
    """As in translation, placeholders, URLs and the like become mask tokens, and an accelerator is removed."""
    unused = find_spans(pair.target)
    edits: list[Edit] = []
    masked = 0
    for span in source_spans:
        match = next((other for other in unused if (other.kind, other.text) == (span.kind, span.text)), None)
        if not match or span.kind in _NOT_MASKED:
            continue
        unused.remove(match)
        text = ""
        if span.kind != "accelerator":
            text = mask_token(masked)
            masked += 1
        edits.append(((span.start, span.end), (match.start, match.end), text))
    return _apply(pair, edits)


def add_mask_tokens(pair: Pair, random: Random, lexicon: Lexicon) -> Pair:
    """Mask tokens replace words, as placeholders do, or come between them, as URLs and emoji do."""
    links = lexicon.links(pair)
    random.shuffle(links)
    places: list[tuple[Range, Range, str]] = []  # each with a template for its text
    for _ in range(random.choice(COUNTS)):
        kind = random.random()
        if kind < 0.45 and (link := _pop_content_word(links, lexicon)):
            places.append((link.source.span(), link.target.span(), "{}"))
        elif kind < 0.88 and (link := _pop_spaced_word(links)):
            if random.random() < 0.7:
                places.append((_at(link.source.start()), _at(link.target.start()), "{} "))
            else:
                places.append((_at(link.source.end()), _at(link.target.end()), " {}"))
        elif random.random() < 0.7:
            places.append((_at(len(pair.source)), _at(len(pair.target)), " {}"))
        else:
            places.append((_at(0), _at(0), "{} "))
    places.sort()
    edits = [(source, target, text.format(mask_token(index))) for index, (source, target, text) in enumerate(places)]
    return _apply(pair, edits)


def add_name(pair: Pair, random: Random, lexicon: Lexicon) -> Pair:
    """An invented name replaces a word, or comes before it. Between two scripts a name would be transliterated."""
    links = lexicon.links(pair)
    random.shuffle(links)
    link = _pop_content_word(links, lexicon)
    if not link or not lexicon.name_parts:
        return pair
    name = _invent_name(lexicon.name_parts, random)
    if not script(name) == script(link.source[0]) == script(link.target[0]):
        return pair
    if random.random() < 0.15:
        name += " " + _invent_name(lexicon.name_parts, random)
    return _apply(pair, [(link.source.span(), link.target.span(), name)])


def add_number(pair: Pair, random: Random, lexicon: Lexicon) -> Pair:
    """A random number replaces one of several digits, or else follows a word, as in "room 4471"."""
    links = lexicon.links(pair)
    random.shuffle(links)
    number = str(random.randrange(2, 10 ** random.choice((2, 2, 3, 3, 4, 4, 5, 6))))
    for link in links:
        if link.source[0] == link.target[0] and link.source[0].isdigit() and len(link.source[0]) > 1:
            return _apply(pair, [(link.source.span(), link.target.span(), number)])
    if word := _pop_content_word(links, lexicon):
        return _apply(pair, [(_at(word.source.end()), _at(word.target.end()), f" {number}")])
    return pair


def _invent_name(words: Sequence[str], random: Random) -> str:
    parts = []
    for word in random.choices(words, k=random.choice((2, 2, 3))):
        start = random.randrange(len(word) - 2)
        parts.append(word[start : start + random.randint(2, 4)])
    name = "".join(parts)
    return name[:4].upper() if random.random() < 0.1 else name.capitalize()


def script(word: str) -> str:
    return unicodedata.name(word[0], "").partition(" ")[0]


def _pop_content_word(links: list[Link], lexicon: Lexicon) -> Link | None:
    for index, link in enumerate(links):
        if link.source[0].lower() not in lexicon.function_words and all(map(_is_whole_word, link)):
            return links.pop(index)
    return None


def _is_whole_word(word: Word) -> bool:
    """Not a very short word, nor part of one such as "au-dessus"."""
    return len(word[0]) > 2 and "-" not in word.string[max(0, word.start() - 1) : word.end() + 1]


def _pop_spaced_word(links: list[Link]) -> Link | None:
    """A word that is not joined to another one, as those of "l'homme" and "t-shirt" are."""
    for index, link in enumerate(links):
        if all(map(_stands_alone, link)):
            return links.pop(index)
    return None


def _stands_alone(word: Word) -> bool:
    before, after = word.string[word.start() - 1 : word.start()], word.string[word.end() : word.end() + 1]
    return before in ("", " ") and after not in ("-", "'", "’")


def _at(position: int) -> Range:
    return position, position


def _apply(pair: Pair, edits: Sequence[Edit]) -> Pair:
    source = apply_edits(pair.source, [(*span, text) for span, _, text in edits])
    target = apply_edits(pair.target, [(*span, text) for _, span, text in edits])
    return Pair(source, target)


def apply_edits(text: str, edits: list[tuple[int, int, str]]) -> str:
    parts, position = [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        parts += [text[position:start], new]
        position = end
    return "".join(parts) + text[position:]
