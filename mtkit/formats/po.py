"""Gettext catalogues. A message gives one record, and a message with a plural gives two."""

import gettext
import re
import struct
from collections.abc import Iterator

import polib

from mtkit.formats.document import Document, Skip, Unit
from mtkit.formats.sides import UNKNOWN, Entry, base_language, choose_sides
from mtkit.streams.files import scratch

_CHARSET = re.compile(rb'^"Content-Type:[^\n"]{0,40}charset= ?([\w.:-]+)', re.M | re.I)
_MO_CHARSET = re.compile(r"charset= ?([\w.:-]+)", re.I)
# polib resolves the other escapes. An escaped backslash is matched so that it cannot start one of these.
_ESCAPES = re.compile(r"\\\\|\\[a?']|(?:\\[0-3]?[0-7]{1,2}|\\x[0-9a-fA-F]{1,2})+")
_SCRIPTS = {"latin": "Latn", "ijekavianlatin": "Latn", "iqtelif": "Latn", "cyrillic": "Cyrl", "devanagari": "Deva"}


def read(document: Document) -> Iterator[Unit]:
    return _units(document, parse(document))


def read_mo(document: Document) -> Iterator[Unit]:
    """A compiled catalogue. It has no fuzzy, obsolete or untranslated messages."""
    with document.binary() as stream:
        data = stream.read()
    encoding = document.choices.encoding
    damaged = "is damaged, or is not a compiled gettext catalogue; get a new copy"
    if not data.endswith(b"\0"):  # every string ends with a zero byte; polib would accept a truncated one
        raise document.error(damaged)
    try:
        if not encoding:
            # Latin-1 decodes any bytes, which is enough to read the header's charset.
            header = polib.mofile(data, encoding="latin-1").metadata
            stated = _MO_CHARSET.search(header.get("Content-Type", ""))
            encoding = stated[1] if stated and stated[1] != "CHARSET" else "utf-8"
        catalogue = polib.mofile(data, encoding=encoding)
    except (UnicodeError, LookupError):
        raise document.error(f"cannot be read as {encoding}; name its true encoding with --encoding") from None
    except (OSError, struct.error):
        raise document.error(damaged) from None
    return _units(document, catalogue)


def _units(document: Document, catalogue: polib.POFile | polib.MOFile) -> Iterator[Unit]:
    tags = _languages(catalogue.metadata, document.choices.langs)
    forms = _plural_forms(catalogue.metadata)
    return choose_sides(document, lambda: _entries(catalogue, tags, forms))


def _entries(catalogue: polib.POFile | polib.MOFile, tags: tuple[str, str], forms: tuple[int, int]) -> Iterator[Entry]:
    for message in catalogue:
        pairs = [(message.msgid, message.msgstr)]
        if message.msgid_plural:
            targets = message.msgstr_plural
            singular, plural = (targets.get(min(form, len(targets) - 1), "") for form in forms)
            pairs = [(message.msgid, singular), (message.msgid_plural, plural)]
        for pair in pairs:
            yield Entry(tags, pair, tags[0], _skip_reason(message, pair[1]))


def _skip_reason(message: polib.POEntry | polib.MOEntry, translation: str) -> Skip | None:
    if message.obsolete:
        return Skip.OBSOLETE
    if not translation:
        return Skip.UNTRANSLATED
    return Skip.FUZZY if getattr(message, "fuzzy", False) else None


def _languages(header: dict[str, str], requested: tuple[str, ...]) -> tuple[str, str]:
    """A catalogue usually names only its target language. By gettext's convention, the source is English."""
    target = language_tag(header.get("Language", ""))
    if source := language_tag(header.get("X-Source-Language", "")):
        return source, target or UNKNOWN
    if target:
        return (UNKNOWN if base_language(target) == "en" else "en"), target
    if len(requested) == 2 and "en" not in map(base_language, requested):
        return requested[0], UNKNOWN
    return "en", UNKNOWN


def language_tag(locale: str) -> str:
    """gettext names a script by a modifier: sr_RS@latin is sr-Latn-RS."""
    name, _, modifier = locale.partition("@")
    if script := _SCRIPTS.get(modifier.lower()):
        language, _, region = name.partition(".")[0].partition("_")
        return "-".join(filter(None, (language, script, region)))
    return locale


def _plural_forms(header: dict[str, str]) -> tuple[int, int]:
    """The forms for one and for three. They are not always 0 and 1: Arabic begins with zero, and has a dual."""
    try:
        form = gettext.c2py(header["Plural-Forms"].partition("plural=")[2].partition(";")[0])
        return form(1), form(3)
    except (KeyError, ValueError, ArithmeticError):  # a template leaves the rule unfilled
        return 0, 1


def parse(document: Document) -> polib.POFile:
    # Given text in place of a file, polib would also end lines at U+2028, form feeds and the like.
    with scratch() as folder:
        copy = folder / "copy.po"
        charset = stated_charset(document)
        with document.text(charset) as lines, copy.open("w", encoding="utf-8") as stream:
            stream.writelines(_checked(document, lines, document.choices.encoding or charset or "utf-8"))
        try:
            return polib.pofile(str(copy), encoding="utf-8")
        except OSError as error:
            line = re.search(r"\(line (\d+)\)", str(error))
            cause = "not valid PO; correct this line (msgfmt -c shows the details)"
            raise document.error(cause, int(line[1]) if line else None) from None


def _checked(document: Document, lines: Iterator[str], charset: str) -> Iterator[str]:
    """polib alone would accept an unclosed string, lose an entry before a final comment, and refuse #this."""
    pending_comments: list[str] = []
    for number, line in enumerate(lines, 1):
        stripped = line.strip()
        if stripped.startswith(('"', "msg")) and not stripped.endswith('"'):
            raise document.error("a string has no closing quote; is the file cut short?", number)
        if stripped and (not stripped.startswith("#") or stripped.startswith(("#~ msg", '#~ "'))):
            try:
                line = _ESCAPES.sub(lambda escapes: _unescaped(escapes[0], charset), line)
            except (UnicodeError, LookupError):
                cause = f"its escaped bytes are not {charset}; correct the charset in the header"
                raise document.error(cause, number) from None
            yield from (*pending_comments, line)
            pending_comments.clear()
        else:
            pending_comments.append(f"#, {stripped[2:]}\n" if stripped.startswith("#,") else "\n")


def _unescaped(escapes: str, charset: str) -> str:
    """Octal and hexadecimal escapes are bytes in the catalogue's charset. The result is again part of a PO string."""
    if escapes[1] in "\\a?'":
        return {"\\": escapes, "a": "\a"}.get(escapes[1], escapes[1])
    data = bytes(int(code[1:], 16) if code[0] == "x" else int(code, 8) for code in escapes.split("\\")[1:])
    return polib.escape(data.decode(charset))


def stated_charset(document: Document) -> str | None:
    stated = _CHARSET.search(document.head())
    return stated[1].decode() if stated and stated[1] != b"CHARSET" else None  # a template leaves it unfilled
