"""Find out whether a part of a text was put into lower case, and restore its capitals from the other part."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import regex

# A name occurs this often in the sentences that have capitals, and has a capital in this share of them.
MIN_COUNT, MIN_CAPITALIZED_SHARE = 3, 0.8
# Ordinary text has a few names in lower case too. Damaged text has this many distinct ones, and they are this share of
# all names, and this share of the words in the lines without capitals.
MIN_LOST_NAMES, MIN_LOST_SHARE, MIN_LOST_DENSITY = 10, 0.1, 0.01
MIN_PROSE_WORDS = 3  # in lower case

_INNER_CAPITAL = regex.compile(r"\p{Ll},? \p{Lu}|\p{L}\p{Lu}")
# With its hyphens, but not an initial such as "M.", nor the start of an address, a path or an identifier.
_WORD = r"(?!\p{L}\.)\p{L}[\p{L}\p{M}]*+(?:-\p{L}[\p{L}\p{M}]*+)*+(?!\w|[.@/:=(]\w)"
_AFTER_ELISION = r"(?<=\p{L}['’])(?=\p{L}{2})"  # as in l'Europe
_INNER_WORD = regex.compile(rf"(?:(?<=[\p{{Ll}},] )|{_AFTER_ELISION}){_WORD}")
_ANY_WORD = regex.compile(rf"(?:(?<![^\s(\"“«‘])|{_AFTER_ELISION}){_WORD}")


def has_inner_capital(line: str) -> bool:
    return bool(_INNER_CAPITAL.search(line))


class Names(NamedTuple):
    forms: dict[str, str]  # from lower case to the usual form

    def restore(self, line: str) -> str:
        """A line that has a capital inside a sentence has not lost any."""
        if not self.forms or has_inner_capital(line):
            return line
        capital = line[:1].upper()
        if line.endswith((".", "!", "?")) and capital.lower() == line[0] and _ANY_WORD.match(line):
            line = capital + line[1:]
        return _ANY_WORD.sub(lambda word: self.forms.get(word[0].lower(), word[0]), line)


def find_lost_names(lines: Iterable[str]) -> Names:
    """No names, unless the lines without capitals often have words that the other lines capitalise."""
    cased, uncased = list[str](), list[str]()
    for line in lines:
        (cased if has_inner_capital(line) else uncased).append(line)
    counts, uncased_counts = _inner_words(filter(_is_prose, cased)), _inner_words(uncased)
    forms, totals = dict[str, str](), Counter[str]()
    for word, count in counts.most_common():
        forms.setdefault(word.lower(), word)
        totals[word.lower()] += count
    names = {
        lower: forms[lower]
        for lower, total in totals.items()
        if total >= MIN_COUNT and total - counts[lower] >= MIN_CAPITALIZED_SHARE * total
    }
    lost = [uncased_counts[lower] for lower in names if lower in uncased_counts]
    all_names = sum(lost) + sum(totals[lower] for lower in names)
    limit = max(MIN_LOST_SHARE * all_names, MIN_LOST_DENSITY * uncased_counts.total())
    return Names(names if len(lost) >= MIN_LOST_NAMES and sum(lost) >= limit else {})


def _inner_words(lines: Iterable[str]) -> Counter[str]:
    """The counts of the words that do not start a sentence."""
    return Counter(_INNER_WORD.findall("\n".join(lines)))


def _is_prose(line: str) -> bool:
    """Headings and labels give capitals to ordinary words too."""
    words = line.split()
    return sum(map(str.islower, words)) >= max(MIN_PROSE_WORDS, len(words) / 2)
