"""The ways in which an output can change what a sentence's numbers mean."""

import re

from mtkit.text.spans.number_words import spelled_values
from mtkit.text.spans.numbers import DIGIT, Number, find_numbers, unmatched_numbers

# An output may write a currency's name for its sign. In other languages, the model is made to write the sign.
_CURRENCIES = {
    "$": r"\$|d[oó]l+[aá]r|usd|долл?ар|δολ|دولار|דולר|डॉलर|元|ドル|달러",
    "€": r"€|eur|[еє]вро|ευρώ|يورو|יורו|यूरो|[欧歐]元|ユーロ|유로",
    "£": r"£|pound|livre|pfund|lib[er]|sterlin|p[ou]nd|funt|gbp|фунт|جنيه|पाउंड|[镑鎊]|ポンド|파운드",
}
_TIME_OR_FRACTION = re.compile(r"(?<!\d)\d++(?:[:/]\d++)+")
# The dot of a version or a section is no decimal point, so it stays in every language: version 1.0, Python 3.11.
_LABEL = re.compile(
    r"(?:\b(?i:v|[vw]ers[ijã]\w{1,4}|release|section|chapter|paragraph|figure|table)|(?<=\w\s)[A-Z][a-z]{1,20})"
    r"\s?(\d++(?:\.\d++)++)(?!\s?(?:%|[mb]illion|per\b))"
)
_SPACED_SEPARATOR = re.compile(r"(?<=\d)(?:\s[:/]\s?|[:/]\s)(?=\d)")
_WORD = re.compile(r"\b(?!pm\b)[^\W\d_]{2,}", re.IGNORECASE)
_MAX_SHORT_SOURCE = 12  # characters


def lost_numbers(source: str, output: str) -> list[Number]:
    """Those that the output lacks, writes without their currency, or changes in a version, a time or a fraction."""
    if not DIGIT.search(source):
        return []
    lost = set(unmatched_numbers(source, output)[0])
    for sign, names in _CURRENCIES.items():
        if sign in source and not re.search(names, output, re.IGNORECASE):
            lost.update(number for number in find_numbers(source) if sign in _surroundings(source, number))
    changed_labels = {label.start(1) for label in _LABEL.finditer(source) if label[1] not in output}
    if changed_labels:
        lost.update(number for number in find_numbers(source) if number.start in changed_labels)
    if compounds := list(_TIME_OR_FRACTION.finditer(source)):
        closed_up = _SPACED_SEPARATOR.sub(lambda separator: separator[0].strip(), output)
        not_in_digits = unmatched_numbers(source, _WORD.sub("|", output))[0]
        for compound in compounds:
            is_torn = compound[0] in closed_up and compound[0] not in output
            suspects = find_numbers(source) if is_torn else not_in_digits
            lost.update(number for number in suspects if compound.start() <= number.start < compound.end())
    return sorted(lost)


def has_extra_numbers(source: str, output: str) -> bool:
    """Whether it repeats a number, or adds one to a word or two. Any other may translate a number in words."""
    if not DIGIT.search(output):
        return False
    added = {number.value for number in unmatched_numbers(source, output)[1]}
    if added and len(source) <= _MAX_SHORT_SOURCE and not spelled_values(source):
        return True
    return bool(added) and any(number.value in added for number in find_numbers(source))


def _surroundings(text: str, number: Number) -> str:
    return text[max(0, number.start - 2) : number.end + 2]
