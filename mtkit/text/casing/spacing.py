"""Prepare the white space of a text, so that splitting it at spaces gives the words."""

import re

import numpy as np

from mtkit.text.casing.words import MOSES_TAG
from mtkit.text.tokens.protected import TAG

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_UNICODE_SPACES = [space for space in _SPACES if not space.encode().isspace()]
# White space inside a tag is replaced by surrogates, which valid text never has, so that the tag is one word.
_PLACEHOLDERS = "".join(chr(0xD800 + index) for index in range(len(_SPACES)))
_HIDE, _SHOW = str.maketrans(_SPACES, _PLACEHOLDERS), str.maketrans(_PLACEHOLDERS, _SPACES)
_MOSES_WORD = re.compile(rf"(?:{MOSES_TAG}|[^\s<>]++|\S++)(?:(?<=\|){MOSES_TAG}\|*+)*+")


def protect_tags(text: str) -> str:
    return re.sub(TAG, lambda tag: tag[0].translate(_HIDE), text) if "<" in text else text


def restore_tags(text: str) -> str:
    """Put back the white space that `protect_tags` or `split_off_tags` replaced."""
    return text if text.isprintable() else text.translate(_SHOW)


def split_off_tags(text: str) -> str:
    """Make each tag a separate word, as Moses does, even where it touches another word."""
    if "<" not in text and ">" not in text:
        return text
    return "\n".join(
        " ".join(word.translate(_HIDE) for word in _MOSES_WORD.findall(line)) if "<" in line or ">" in line else line
        for line in text.split("\n")
    )


def normalize_spaces(text: str) -> str:
    for space in _UNICODE_SPACES:
        text = text.replace(space, " ")
    return text


def single_spaces(text: str) -> str:
    """LF-ended lines with one plain space between words, and none at either end. Only ASCII white space counts."""
    for space in "\t\v\f\r":
        text = text.replace(space, " ")
    data = np.frombuffer(b"\n" + text.encode(errors="surrogatepass"), np.uint8)
    is_gap = (data == ord(" ")) | (data == ord("\n"))
    if not (is_gap[1:] & is_gap[:-1]).any():
        return text
    is_repeated = (data[1:] == ord(" ")) & is_gap[:-1]
    return data[1:][~is_repeated].tobytes().replace(b" \n", b"\n").decode(errors="surrogatepass")
