"""The plural and select arguments of ICU messages, such as `{n, plural, one {# file} other {# files}}`."""

import re
from collections.abc import Iterator

_SELECTOR = r"\s*+(?:offset:\d++\s*+)?=?[\w-]++\s*+\{"
START = re.compile(rf"\{{\s*+(?P<name>\w++)\s*+,\s*+(?P<type>plural|selectordinal|select)\s*+,{_SELECTOR}")
_TOKEN = re.compile(rf"{START.pattern}|(?P<inner>\{{[^{{}}]*+\}})|(?P<next>\}}{_SELECTOR})|(?P<end>\}}\s*+\}})|\#")


def syntax_spans(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of the syntax around the branches, and of each `#`. The branches themselves are text."""
    open_types: list[str] = []
    position = 0
    while token := (_TOKEN if open_types else START).search(text, position):
        position = token.end()
        if token["type"]:
            open_types.append(token["type"])
        elif token["end"]:
            open_types.pop()
        elif token["inner"]:
            continue
        if token[0] != "#":
            yield *token.span(), "icu"
        elif any(kind != "select" for kind in open_types[-3:]):
            yield *token.span(), "placeholder"
