"""Numbers, compared by value whatever their locale: 3.75 is 3,75, and 1,000 is 1 000 and ١٠٠٠."""

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

from mtkit.text.spans.number_words import spelled_values

DIGIT = re.compile(r"\d")
_NUMBER = re.compile(r"\d{1,3}+(?:[ '’\xa0\u2009\u202f]\d{3}(?!\d))++(?:[.,٫]\d++)?|\d++(?:[.,٫٬]\d++)*+")
_GROUPED = re.compile(r"([1-9]\d{0,2}(\D)(?:\d{2,3}\2)*\d{3})(?:(?!\2)\D(\d+))?")
_DECIMAL = re.compile(r"(\d+)[.,٫](\d+)")
_AFTERNOON = re.compile(r"(?:[:.]\d\d)?\s?p\.?m\b", re.IGNORECASE)
_DECADE = re.compile(r"(?:19|20)(\d0)['’]?s\b")  # the 1980s are "les années 80"
_MYRIAD = re.compile(r"\s?[十百千백천]?[万萬亿億兆만억조]")  # East Asian numbers count in ten thousands
_DIGITS = re.compile(r"\d+")


class Number(NamedTuple):
    start: int
    end: int
    value: str  # in ASCII digits, with no grouping and with a decimal point
    groups: tuple[str, ...]  # its runs of digits, as it may also be a date, a time or a list


def find_numbers(text: str) -> list[Number]:
    numbers = []
    for match in _NUMBER.finditer(text):
        if match[0] == "00":  # 12:00 is 12 h
            continue
        written = DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0])), match[0])
        groups = [_integer(group) for group in _DIGITS.findall(written) if group != "00"]
        if groups and len(groups[0]) < 3 and _AFTERNOON.match(text, match.end()):
            groups[0] = str(int(groups[0]) % 12 + 12)  # its other reading, on the 24-hour clock
        if decade := _DECADE.match(text, match.start()):
            groups = [_integer(decade[1])]
        numbers.append(Number(*match.span(), _value(written), tuple(groups)))
    return numbers


def _integer(digits: str) -> str:
    return digits.lstrip("0") or "0"


def _value(written: str) -> str:
    """1,799 may be an integer or a decimal. It is read as an integer on both sides, so it still equals 1.799."""
    if grouped := _GROUPED.fullmatch(written):
        whole, fraction = grouped[1].replace(grouped[2], ""), grouped[3] or ""
    elif decimal := _DECIMAL.fullmatch(written):
        whole, fraction = decimal.groups()
    else:
        return _integer(written)
    return f"{_integer(whole)}.{fraction.rstrip('0')}".rstrip(".")


def unmatched_numbers(source: str, target: str) -> tuple[list[Number], list[Number]]:
    """The numbers of the source that the target lacks, and those of the target that the source lacks."""
    in_source, in_target = find_numbers(source), find_numbers(target)
    lost, added = _without_values(in_source, in_target), _without_values(in_target, in_source)
    if any(_MYRIAD.match(text, n.end) for text, numbers in ((source, lost), (target, added)) for n in numbers):
        lost, added = _without_scaled(lost, added), _without_scaled(added, lost)
    return _without_groups(lost, added, target), _without_groups(added, lost, source)


def _without_values(numbers: list[Number], others: list[Number]) -> list[Number]:
    available = Counter(number.value for number in others)
    left = []
    for number in numbers:
        available[number.value] -= 1
        if available[number.value] < 0:
            left.append(number)
    return left


def _without_scaled(numbers: list[Number], others: list[Number]) -> list[Number]:
    """Those whose significant digits the other side lacks: 1.05 million is 105万."""
    digits = {number.value.replace(".", "").strip("0") for number in others}
    return [number for number in numbers if number.value.replace(".", "").strip("0") not in digits]


def _without_groups(numbers: list[Number], others: list[Number], other_text: str) -> list[Number]:
    """Those that the other side has neither with other separators (3.10.2018 and 10/3/2018) nor as a word."""
    if not numbers:
        return []
    available = Counter(group for number in others for group in number.groups)
    spelled = spelled_values(other_text)
    left = []
    for number in numbers:
        needed = Counter(number.groups)
        if all(available[group] >= count for group, count in needed.items()):
            available.subtract(needed)
        elif spelled[number.value] > 0:
            spelled[number.value] -= 1
        else:
            left.append(number)
    return left
