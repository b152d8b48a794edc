"""Read references and system outputs, and notice what would make their scores wrong."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mtkit.errors import DataError
from mtkit.streams import Source
from mtkit.streams.files import FilePath
from mtkit.streams.quoting import check_quoted_cells
from mtkit.streams.source import invalid_location

SAMPLE = 300  # lines that are enough to detect the script or the tokenisation
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # Thai to Burmese, Khmer, kana, Han
HAN = "\u3400-\u9fff"
HANGUL = "\uac00-\ud7a3"
# What a text looks like, the mark that shows it, and the command that undoes it.
# The spaces that French puts before ? ! : ; and inside guillemets are no such mark.
_PROCESSED = [
    ("split into subwords", re.compile(r"\S@@(?: |$)|(?:^| )▁\w"), "mtkit decode"),
    (
        "tokenised",
        re.compile(r"[^\s.] [.,](?: (?!\.)|$)|\w (?:['’]|&apos;)(?:s|t|re|ve|ll)\b|\w n't\b| @-@ "),
        "mtkit detokenize",
    ),
]


class Named(NamedTuple):
    name: str
    lines: Sequence[str]


def read(path: FilePath, encoding: str | None = None, allow_tabs: bool = False) -> Named:
    """The whole lines of a file, or of standard input for "-". A stray tab is white space."""
    source = Source(path, encoding=encoding, columns=1)
    lines: list[str] = []
    for block in source.unchecked_blocks():
        if block.invalid:
            raise DataError(f"{invalid_location(block)}: not UTF-8; name the file's encoding with --encoding")
        lines += block.data.decode().split("\n")[:-1]
    if not allow_tabs:
        check_quoted_cells(source.name, lines, 1)
    filled = list(filter(None, map(str.strip, lines)))
    if not allow_tabs and sum("\t" in line for line in filled) > len(filled) / 2:
        raise DataError(
            f"{source.name} has tabs throughout, so it looks like pairs, not one text; take the column "
            "to score with `cut -f 2`, or add --columns 1 to read tabs as spaces"
        )
    # A file name need not be UTF-8, but tables and pages must be.
    return Named(os.fsencode(source.name).decode(errors="backslashreplace"), lines)


def check_lengths(reference: Named, others: Sequence[Named]) -> None:
    """Stop unless every text has as many lines as the reference: a shortened list is never scored."""
    if not any(map(str.strip, reference.lines)):
        raise DataError(f"{reference.name} holds no text, so there is nothing to score against; check the file")
    for other in others:
        if len(other.lines) == len(reference.lines):
            continue
        (_, short), (long_name, long) = sorted((reference, other), key=lambda text: len(text.lines))
        extra = long[len(short) :]
        advice = "each needs one line for each source sentence"
        if not any(map(str.strip, extra)):
            which = "line is empty and last" if len(extra) == 1 else "lines are empty and last"
            advice = f"in {long_name} the extra {which}, so remove {'it' if len(extra) == 1 else 'them'}"
        raise DataError(f"{other.name} has {_count(other)} but {reference.name} has {_count(reference)}; {advice}")


def processing_warnings(texts: Sequence[Named], tokenize: str) -> Iterator[str]:
    """One warning for each file that looks tokenised or split into subwords."""
    for name, lines in texts:
        sample = _sample(lines)
        for looks, mark, command in _PROCESSED:
            if looks == "tokenised" and tokenize == "none":  # the user has tokenised on purpose
                continue
            # Subword marks are rare in raw text, but typists do leave spaces before commas.
            if sum(bool(mark.search(line)) for line in sample) > len(sample) * (0.3 if looks == "tokenised" else 0.02):
                yield f"{name} looks {looks}, and scores are comparable only on raw text; undo that with `{command}`"
                break


def composition_warnings(texts: Sequence[Named]) -> Iterator[str]:
    """One warning for each file whose accents are stored apart from their letters, if another's are not."""
    samples = [_sample(lines) for _, lines in texts]
    shares = [sum(not unicodedata.is_normalized("NFC", line) for line in s) / max(1, len(s)) for s in samples]
    for text, share in zip(texts, shares, strict=True):
        if share > 0.005 + 2 * min(shares):
            yield (
                f"{text.name} is not in Unicode's NFC form like the other text, so words that look "
                "the same do not match; convert it, as with `uconv -x nfc`"
            )


def empty_lines(lines: Sequence[str]) -> int:
    return sum(not line.strip() for line in lines)


def empty_line_warnings(references: Sequence[Named], systems: Sequence[Named]) -> Iterator[str]:
    """One warning for each file with empty lines, unless those lines are empty in every file."""
    texts = [*references, *systems]
    patterns = {tuple(not line.strip() for line in text.lines) for text in texts}
    if len(patterns) == 1:
        return
    for text in texts:
        if count := empty_lines(text.lines):
            yield f"{text.name} has no text in {count:,} of its {_count(text)}; they are scored as they are"


def language_of_script(lines: Sequence[str]) -> str | None:
    """For text without spaces, a language that is tokenised as it should be."""
    if not is_unspaced(lines):
        return None
    text = "".join(_sample(lines))
    han, others = len(re.findall(f"[{HAN}]", text)), len(re.findall(f"(?![{HAN}])[{UNSPACED}]", text))
    return "zh" if han > 10 * others else "ja"  # "ja" selects the character tokeniser


def tokenizer_warnings(reference: Named, tokenize: str) -> Iterator[str]:
    """A warning if the tokeniser that --lang chose does not suit the reference's script."""
    if tokenize == "13a":
        suits = not is_unspaced(reference.lines)
    else:
        suits = bool(re.search(f"[{UNSPACED}{HANGUL}]", "".join(reference.lines)))
    if not suits:
        yield (
            f"the {tokenize} tokeniser, chosen by --lang, does not suit the script of {reference.name}; "
            "--lang names the language of the references"
        )


def is_unspaced(lines: Sequence[str]) -> bool:
    """Is this in a script without spaces between words, and not split into words by a tool?"""
    text = " ".join(_sample(lines))
    return len(re.findall(f"[{UNSPACED}]", text)) > 2 * len(text.split()) + len(re.findall("[A-Za-z]", text)) / 2


def _sample(lines: Sequence[str]) -> list[str]:
    return [line for line in lines[:: len(lines) // SAMPLE + 1] if line.strip()]


def _count(text: Named) -> str:
    return f"{len(text.lines):,} line{'' if len(text.lines) == 1 else 's'}"
