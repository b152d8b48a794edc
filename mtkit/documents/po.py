"""Gettext catalogues and templates. Only the lines of untranslated messages, and of the header, are rewritten."""

import gettext
import re
from dataclasses import dataclass

import polib
from babel import Locale, UnknownLocaleError
from babel.messages.plurals import PLURALS, get_plural
from babel.plural import to_gettext

from mtkit.documents.content import Adapter, Segment, split_lines
from mtkit.documents.files import TextFile
from mtkit.documents.languages import Direction
from mtkit.formats import po
from mtkit.formats.document import Document

FORMAT_DIFFERS = "format directives differ"

_MAX_PLURAL_FORMS = 10
_PRINTF = r"%(?:\([^()]*\)|\d+\$)?[-+#0' ]*(?:\*|\d+)?(?:\.(?:\*|\d+))?(?:<\w+>|[hlLqjzt]*[A-Za-z@%])|%"
_BRACES = r"\{\{|\}\}|\{[^{}]*\}|[{}]"
# By the name in a message's flag; other formats are like printf's.
_DIRECTIVES = {
    **dict.fromkeys(["python-brace", "perl-brace", "csharp", "java", "c++", "rust"], _BRACES),
    **dict.fromkeys(["qt", "kde", "kde-kuit", "qt-plural", "smalltalk"], r"%L?(?:\d+|n)"),
    **dict.fromkeys(["lisp", "scheme"], r"~[\d,:@]*.?"),
    "sh": r"\$\{?\w*\}?",
    "boost": r"%\d+%|" + _PRINTF,
}
_HAS_ADDRESS = re.compile(r"%\(|%L?\d+(?:[$%]|\Z)|\{\w|\$|%%|\{\{|\}\}")  # such directives may change their order


@dataclass
class _Lines:
    """Where an entry is, as indexes of lines."""

    comments: int
    keyword: int  # msgctxt or msgid
    msgstr: int = 0
    end: int = 0


class Catalogue(Adapter):
    def __init__(self, document: Document, direction: Direction) -> None:
        super().__init__()
        self._file = TextFile.read(document, po.stated_charset(document))
        catalogue = po.parse(document)
        self._stated_header = catalogue.metadata
        self._header = dict(catalogue.metadata)
        self._target = direction.target
        stated_source = po.language_tag(self._header.get("X-Source-Language", ""))
        direction.check(document, stated_source, po.language_tag(self._header.get("Language", "")))
        entries = _locate(self._file.lines)
        messages = [message for message in catalogue if not message.obsolete]
        self._header_lines = entries.pop(0) if len(entries) == len(messages) + 1 else None
        if len(entries) != len(messages) or any(not message.msgid and not message.msgctxt for message in messages):
            raise document.error("not valid PO; `msgfmt -c` shows where")
        if self._header_lines and not re.match(r'\s*msgid\s*""\s*$', self._file.lines[self._header_lines.keyword]):
            raise document.error("its header is not its first entry; `msgcat` puts it there")
        self._messages: list[tuple[polib.POEntry, _Lines, list[tuple[str, Segment]]]] = []
        for message, lines in zip(messages, entries, strict=True):
            if message.msgstr or any(message.msgstr_plural.values()):
                self.skipped["already-translated"] += 1
            elif "read-only" in message.flags or message.msgid in ("", "translator-credits"):
                self.skipped["locked"] += 1
            else:
                sources = filter(None, (message.msgid, message.msgid_plural))
                self._messages.append((message, lines, [(text, self.add(split_lines(text), True)) for text in sources]))
        if not _plural_forms(self._header.get("Plural-Forms", "")):
            self._header["Plural-Forms"] = _plural_rule(self._header.get("Language") or self._target or "")
        self._forms = _plural_forms(self._header["Plural-Forms"])
        if not self._forms and any(message.msgid_plural for message, _, _ in self._messages):
            raise document.error("the plural forms of its language are not known; fill in Plural-Forms in its header")

    def render(self) -> bytes:
        lines, filled = self._file.lines, False
        for message, where, segments in self._messages:
            translations = [_text(segment) for _, segment in segments]
            for (source, segment), translation in zip(segments, translations, strict=True):
                if _directives(source, message.flags) != _directives(translation, message.flags):
                    segment.failed = True  # the program might crash on it
                    segment.doubts.append(FORMAT_DIFFERS)
            doubts = dict.fromkeys(doubt for _, segment in segments for doubt in segment.doubts)
            comments = lines[where.comments : where.keyword]
            comments = [line for line in comments if not line.startswith("# mtkit: ")]
            notes = self._with_line_ends([f"# mtkit: {', '.join(doubts)}"] if doubts else [])
            if any(segment.failed for _, segment in segments):
                for _, segment in segments:
                    segment.failed = True
            else:
                comments = self._marked_fuzzy(comments)
                _replace(lines, where.msgstr, where.end, self._with_line_ends(self._msgstr(message, translations)))
                filled = True
            lines[where.keyword] = "".join(notes + comments) + lines[where.keyword]
            lines[where.comments : where.keyword] = [""] * (where.keyword - where.comments)
        if filled or self._file.codec != "utf-8":
            self._write_header(lines)
        return "".join(lines).encode()  # gettext reads neither a BOM nor UTF-16

    def _msgstr(self, message: polib.POEntry, translations: list[str]) -> list[str]:
        if not message.msgid_plural:
            return _field("msgstr", translations[0])
        singular, plural = translations
        names_number = _directives(singular, message.flags) == _directives(plural, message.flags)
        lines = []
        for index, numbers in enumerate(self._forms):
            # Russian also uses the singular for 21, so "One file" does not do there.
            is_singular = 1 in numbers and 2 not in numbers and (names_number or max(numbers) == 1)
            lines += _field(f"msgstr[{index}]", singular if is_singular else plural)
        return lines

    def _marked_fuzzy(self, comments: list[str]) -> list[str]:
        for index, line in enumerate(comments):
            if line.startswith("#,"):
                flags = line if re.search(r"\bfuzzy\b", line) else f"#, fuzzy,{line[2:]}"
                return [*comments[:index], flags, *comments[index + 1 :]]
        index = next((index for index, line in enumerate(comments) if line.startswith("#|")), len(comments))
        return [*comments[:index], *self._with_line_ends(["#, fuzzy"]), *comments[index:]]

    def _write_header(self, lines: list[str]) -> None:
        """Fill in what a template leaves open, and what msgfmt needs."""
        header = {name: value for name, value in self._header.items() if value or name != "Plural-Forms"}
        if self._target and not header.get("Language"):
            header["Language"] = self._target.replace("-", "_")
        if not re.search(r"(?i)charset=utf-8", header.get("Content-Type", "")):
            header["Content-Type"] = "text/plain; charset=UTF-8"
        header.setdefault("MIME-Version", "1.0")
        header.setdefault("Content-Transfer-Encoding", "8bit")
        strings = [f'"{polib.escape(f"{name}: {value}")}\\n"' for name, value in header.items()]
        msgstr = self._with_line_ends(['msgstr ""', *strings])
        if self._header_lines is None:
            lines.insert(0, "".join([*self._with_line_ends(['msgid ""']), *msgstr, self._file.newline]))
        elif header != self._stated_header:
            _replace(lines, self._header_lines.msgstr, self._header_lines.end, msgstr)

    def _with_line_ends(self, lines: list[str]) -> list[str]:
        return [line + self._file.newline for line in lines]


def _locate(lines: list[str]) -> list[_Lines]:
    """The entries that are not obsolete, in order. polib has checked the syntax, but does not say where they end."""
    entries: list[_Lines] = []
    comments = 0
    for index, line in enumerate(map(str.strip, lines)):
        if line.startswith(("msgctxt", "msgid")) and (not entries or entries[-1].msgstr):
            while not lines[comments].strip():
                comments += 1
            entries.append(_Lines(comments, index))
        elif entries and (line.startswith("msgstr") or (line.startswith('"') and entries[-1].msgstr)):
            entries[-1].msgstr = entries[-1].msgstr or index
            entries[-1].end = comments = index + 1
        elif line.startswith("#~"):
            comments = index + 1
    return entries


def _replace(lines: list[str], start: int, end: int, new: list[str]) -> None:
    """The number of items stays, so that all indexes remain valid."""
    lines[start:end] = ["".join(new)] + [""] * (end - start - 1)


def _text(segment: Segment) -> str:
    return "".join(item if isinstance(item, str) else item.original for item in segment.content)


def _field(keyword: str, text: str) -> list[str]:
    strings = [f'"{polib.escape(line)}"' for line in re.findall(r"[^\n]*\n|[^\n]+", text)]
    return [f"{keyword} {strings[0]}"] if len(strings) == 1 else [f'{keyword} ""', *strings]


def _directives(text: str, flags: list[str]) -> list[str]:
    """The format directives, in an order that is equal for two texts if the program can use either."""
    found: list[str] = []
    for flag in flags:
        if flag.endswith("-format") and not flag.startswith("no-"):
            found += re.findall(_DIRECTIVES.get(flag.removesuffix("-format"), _PRINTF), text)
    addressed = sorted(directive for directive in found if _HAS_ADDRESS.match(directive))
    return addressed + [directive for directive in found if not _HAS_ADDRESS.match(directive)]


def _plural_forms(rule: str) -> list[list[int]]:
    """For each plural form, the numbers up to 200 that take it. Empty if the rule is not valid, as in a template."""
    found = re.search(r"nplurals\s*=\s*(\d{1,2})\s*;\s*plural\s*=([^;]+)", rule)
    if not found or int(found[1]) > _MAX_PLURAL_FORMS:
        return []
    try:
        form = gettext.c2py(found[2].strip())
        return [[number for number in range(201) if form(number) == index] for index in range(int(found[1]))]
    except (ValueError, ArithmeticError):
        return []


def _plural_rule(language: str) -> str:
    """gettext's usual rule where Babel lists one, and else the Unicode CLDR's."""
    try:
        locale = Locale.parse(language.partition("@")[0].replace("-", "_"))
    except (UnknownLocaleError, ValueError, TypeError):
        return ""
    if str(locale) in PLURALS or locale.language in PLURALS:
        return get_plural(locale).plural_forms
    return to_gettext(locale.plural_form)
