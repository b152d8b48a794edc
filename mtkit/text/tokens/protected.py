"""Stretches of text that no rule may split or recase: addresses, placeholders, tags, and the user's own."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from mtkit.errors import UsageError
from mtkit.text.tokens.characters import LINE_END, SPACE, Codes, among, to_text

Span = tuple[int, int]

TAG = r"<[A-Za-z/!?][^<>\n]*+>"

_IN_URL = r"""[^\s<>"()\[\]«»“”„‘’…\u3000-\u303f\uff00-\uff65]"""
_BRACKETED = rf"\({_IN_URL}*+\)|\[{_IN_URL}*+\]"
_URL_REST = rf"(?:{_IN_URL}|{_BRACKETED})*(?<![.,;:!?'])"  # sentence punctuation is given back

# An alternative that starts with a run of letters may start only where the run does, so matching is linear.
BUILT_IN = re.compile(
    rf"""
    (?P<tags>(?:{TAG})++)
    | (?<![A-Za-z0-9_.+-]) (?:
        (?:[A-Za-z][A-Za-z0-9+]*+://|(?i:www\.|mailto:)(?=\w)){_URL_REST}
        | [A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)*?\.[a-z]{{2,24}}+(?::\d++)?/{_URL_REST}
      )
    | (?<![\w.+-]) [\w.+-]++@[\w-]++(?:\.[\w-]++)++
    | (?<![\w/]) [@\#]\w++                                          # @name, #topic
    | (?<![^\s("']) (?:~|\.\.?)?(?:/[\w.-]++)++/?(?<!\.)             # /usr/bin
    | (?<![^\s("']) (?:~|\.\.?)?(?:/\.?[\w-]++(?:\.[\w-]++)*+)++     # the same before a full stop
    | \b[A-Za-z]:(?:\\[\w$-]*+(?:\.[\w-]++)*+)++                     # C:\Users
    | %[A-Z_]{{2,}}+% | %%                                           # %PATH%
    | %(?:\d++\$|\(\w++\))?[-+\#]?\d*+(?:\.\d++)?(?:hh?|ll?|z)?[A-Za-z@] | %\d++
    | \{{\{{[^{{}}\n]*+\}}\}} | [$%\#]?\{{[^{{}}\s]*+\}}
    | \$\(\w++\) | \$[A-Za-z_]\w*+
    | &(?:[A-Za-z][A-Za-z0-9]*+|\#\d++|\#[xX][0-9A-Fa-f]++);
    """,
    re.VERBOSE,
)
_MOSES_MATCHES = 1000  # in a line; sacremoses refuses more, and here they are protected where they stand
_TAG_NAME = re.compile(r"<(/?)([^\s<>/]*+)[^<>]*+>")


class Protected:
    """The built-in spans of some lines, and among them the tags that open or close a stretch of text."""

    def __init__(self, codes: Codes) -> None:
        self.spans: list[Span] = []
        self.opening: list[Span] = []
        self.closing: list[Span] = []
        for start, end in _likely_stretches(codes):
            matches = list(BUILT_IN.finditer(to_text(codes[start:end])))
            self.spans += [(start + match.start(), start + match.end()) for match in matches]
            self._pair_tags([match for match in matches if match.lastgroup], start)

    def _pair_tags(self, runs: list[re.Match[str]], offset: int) -> None:
        """A tag opens only if the line closes it: <br> and <file> stand for something, like a word."""
        closed: set[str] = set()
        for run in reversed(runs):
            tags = _TAG_NAME.findall(run.group())
            span = (offset + run.start(), offset + run.end())
            if all(slash for slash, _ in tags):
                self.closing.append(span)
            elif not tags[0][0] and tags[0][1] in closed and ("/", tags[0][1]) not in tags:
                self.opening.append(span)
            closed.update(name for slash, name in tags if slash)


def _likely_stretches(codes: Codes) -> Iterator[Span]:
    """Words or lines with a sign that every built-in pattern needs; the rest, nearly all, skip the regex."""
    narrow = codes.astype(np.uint8)  # other characters may pass for a sign here; they are checked below
    signs = np.flatnonzero(among(narrow, "%{<@$&#.:/"))
    sign, before, after = codes[signs], codes[signs - 1], codes[signs + 1]
    letter = (after | 32) - ord("a") < 26
    likely = (
        (among(sign, "%{<@$&#") & (after > SPACE))
        | ((sign == ord(".")) & (letter | among(before, "wW") & (after > SPACE) | (after == ord("/"))))
        | ((sign == ord(":")) & (letter | among(after, "/\\")))
        | ((sign == ord("/")) & among(before, " \n(\"'~") & (after > SPACE))
    )
    signs = signs[likely]
    if not len(signs):
        return
    ends = np.flatnonzero(codes == LINE_END)
    lines = np.searchsorted(ends, signs)
    whole = np.isin(lines, lines[among(codes[signs], "<{")])  # only tags and {{ x }} can hold a space
    for bounds, places in [(ends, signs[whole]), (np.flatnonzero(codes <= SPACE), signs[~whole])]:
        found = np.unique(np.searchsorted(bounds, places))
        yield from zip((bounds[found - 1] + 1).tolist(), bounds[found].tolist(), strict=True)


def compile_patterns(patterns: Sequence[str]) -> list[re.Pattern[str]]:
    """The user's patterns. `:basic:` and `:web:` stand for the two sets that sacremoses names so."""
    expanded: list[str] = []
    for pattern in patterns:
        if pattern in (":basic:", ":web:"):
            from sacremoses import MosesTokenizer

            expanded += getattr(MosesTokenizer, pattern.strip(":").upper() + "_PROTECTED_PATTERNS")
        elif pattern:
            expanded.append(pattern)
    try:
        return [re.compile(pattern, re.IGNORECASE) for pattern in expanded]
    except re.error as error:
        raise UsageError(
            f"the protected pattern {error.pattern!r} is not a regular expression ({error.msg}); correct it"
        ) from None


def pattern_spans(patterns: Sequence[re.Pattern[str]], codes: Codes) -> Iterator[Span]:
    """As in Moses, what matches once is protected throughout its line, and longer matches go first."""
    text = to_text(codes)
    for before, end in pairwise(np.flatnonzero(codes == LINE_END).tolist()):
        line = text[before + 1 : end]
        matches = [match for pattern in patterns for match in pattern.finditer(line)]
        if 0 < len(matches) <= _MOSES_MATCHES:
            for piece in sorted((match[0] for match in matches), key=len, reverse=True):
                line = line.replace(piece, "\0" * len(piece))
            matches = list(re.finditer("\0+", line))
        yield from ((before + 1 + match.start(), before + 1 + match.end()) for match in matches)
