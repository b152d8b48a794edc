"""Protected spans, which are never split or recased: addresses, placeholders, tags, and the user's patterns."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from mtkit.errors import UsageError
from mtkit.text.tokens.characters import LINE_END, SPACE, Codes, is_in, to_text

Span = tuple[int, int]

TAG = r"<[A-Za-z/!?][^<>\n]*+>"

_IN_URL = r"""[^\s<>"()\[\]«»“”„‘’…\u3000-\u303f\uff00-\uff65]"""
_BRACKETED = rf"\({_IN_URL}*+\)|\[{_IN_URL}*+\]"
_URL_REST = rf"(?:{_IN_URL}|{_BRACKETED})*(?<![.,;:!?'])"  # without final sentence punctuation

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
_MAX_MOSES_MATCHES = 1000  # the limit of sacremoses for a line; above it, we protect only the matches themselves
_TAG_NAME = re.compile(r"<(/?)([^\s<>/]*+)[^<>]*+>")


class ProtectedMatches:
    """The matches of the built-in patterns in some lines, and which of them are opening or closing tags."""

    def __init__(self, codes: Codes) -> None:
        self.spans: list[Span] = []
        self.opening: list[Span] = []
        self.closing: list[Span] = []
        for start, end in _candidate_spans(codes):
            matches = list(BUILT_IN.finditer(to_text(codes[start:end])))
            self.spans += [(start + match.start(), start + match.end()) for match in matches]
            self._pair_tags([match for match in matches if match.lastgroup], start)

    def _pair_tags(self, runs: list[re.Match[str]], offset: int) -> None:
        """A tag is an opening tag only if the line closes it. Others, such as <br> and <file>, are treated as words."""
        closed: set[str] = set()
        for run in reversed(runs):
            tags = _TAG_NAME.findall(run.group())
            span = (offset + run.start(), offset + run.end())
            if all(slash for slash, _ in tags):
                self.closing.append(span)
            elif not tags[0][0] and tags[0][1] in closed and ("/", tags[0][1]) not in tags:
                self.opening.append(span)
            closed.update(name for slash, name in tags if slash)


def _candidate_spans(codes: Codes) -> Iterator[Span]:
    """A fast prefilter: the words or lines with a character that a built-in pattern needs. Only these are matched."""
    narrow = codes.astype(np.uint8)  # gives false positives, which are removed below
    signs = np.flatnonzero(is_in(narrow, "%{<@$&#.:/"))
    sign, before, after = codes[signs], codes[signs - 1], codes[signs + 1]
    letter = (after | 32) - ord("a") < 26
    likely = (
        (is_in(sign, "%{<@$&#") & (after > SPACE))
        | ((sign == ord(".")) & (letter | is_in(before, "wW") & (after > SPACE) | (after == ord("/"))))
        | ((sign == ord(":")) & (letter | is_in(after, "/\\")))
        | ((sign == ord("/")) & is_in(before, " \n(\"'~") & (after > SPACE))
    )
    signs = signs[likely]
    if not len(signs):
        return
    ends = np.flatnonzero(codes == LINE_END)
    lines = np.searchsorted(ends, signs)
    whole = np.isin(lines, lines[is_in(codes[signs], "<{")])  # only tags and {{ x }} can hold a space
    for bounds, positions in [(ends, signs[whole]), (np.flatnonzero(codes <= SPACE), signs[~whole])]:
        found = np.unique(np.searchsorted(bounds, positions))
        yield from zip((bounds[found - 1] + 1).tolist(), bounds[found].tolist(), strict=True)


def compile_patterns(patterns: Sequence[str]) -> list[re.Pattern[str]]:
    """Compile the user's patterns. `:basic:` and `:web:` are the pattern sets of sacremoses."""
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
    """As in Moses, a string that matches once is protected everywhere in its line, longest first."""
    text = to_text(codes)
    for before, end in pairwise(np.flatnonzero(codes == LINE_END).tolist()):
        line = text[before + 1 : end]
        matches = [match for pattern in patterns for match in pattern.finditer(line)]
        if 0 < len(matches) <= _MAX_MOSES_MATCHES:
            for piece in sorted((match[0] for match in matches), key=len, reverse=True):
                line = line.replace(piece, "\0" * len(piece))
            matches = list(re.finditer("\0+", line))
        yield from ((before + 1 + match.start(), before + 1 + match.end()) for match in matches)
