"""The header row of a TSV file, such as `fr TAB en` or `Source TAB Target`.

Every command looks for one, so this knows only common languages and loads no locale data.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

HEADER = "header"  # the drop reason of a header line
SOURCE, TARGET = "<source>", "<target>"
ROLES = {
    **dict.fromkeys(["source", "src", "original", "msgid", "input", "quelle", "origen"], SOURCE),
    **dict.fromkeys(["target", "tgt", "trg", "translation", "translated", "reference", "msgstr"], TARGET),
    **dict.fromkeys(["output", "cible", "traduction", "ziel", "übersetzung", "traducción"], TARGET),
}
FILLERS = {"text", "texte", "sentence", "segment", "string", "phrase", "term", "content", "version"}
WORDS = re.compile(r"[^\s_.:()\[\],/-]+")
TITLE_ROWS = 20  # the maximum number of title rows above a header
WORDS_NOT_CODES = {"Am", "Be", "Da", "Ha", "He", "Hi", "Is", "Ja", "My", "Ne", "No", "Si", "So"}
_LANGUAGES = """
af afr afrikaans; am amh amharic; ar ara arabic العربية; az aze azerbaijani; be bel belarusian; bg bul bulgarian;
bn ben bengali bangla; br bre breton; bs bos bosnian; ca catalan català; cs ces czech čeština; cy cym welsh cymraeg;
da dan danish dansk; de deu ger german deutsch allemand alemán; el ell greek ελληνικά;
en eng english anglais englisch inglés inglese inglês engels английский 英语 英語; eo epo esperanto;
es spa spanish español espagnol spanisch; et estonian eesti; eu eus basque euskara; fa fas persian; fi finnish suomi;
fr fra fre french français französisch francés; ga gle irish gaeilge; gl glg galician galego; gu guj gujarati;
ha hau hausa; he heb hebrew עברית; hi hin hindi; hr hrv croatian hrvatski; hu hun hungarian magyar; hy hye armenian;
id ind indonesian; ig ibo igbo; is isl icelandic íslenska; it ita italian italiano italien italienisch;
ja jpn japanese 日本語; ka kat georgian; kk kaz kazakh; km khm khmer; kn kannada; ko kor korean 한국어; ku kur kurdish;
lo lao; lt lithuanian lietuvių; lv lav latvian latviešu; mk mkd macedonian; ml malayalam; mn mongolian; mr marathi;
ms msa malay; mt mlt maltese; my mya burmese; nb nob; ne nep nepali; nl nld dutch nederlands; nn nno;
no norwegian norsk; pa punjabi; pl pol polish polski; ps pashto; pt por portuguese português; ro ron romanian română;
ru rus russian русский; rw kinyarwanda; si sinhala; sk slk slovak; sl slv slovenian; so somali; sq sqi albanian;
sr srp serbian; sv swe swedish svenska; sw swa swahili; ta tam tamil; te telugu; th tha thai; tl tgl tagalog;
tr tur turkish türkçe; uk ukr ukrainian українська; ur urd urdu; uz uzb uzbek; vi vietnamese; xh xho xhosa;
yo yor yoruba; zh zho chinese 中文; zu zul zulu
"""
LANGUAGE_CODES = {name: names.split()[0] for names in _LANGUAGES.split(";") for name in names.split()}
# What may follow a language: a script or a region as in zh-Hans and pt_BR, or anything in brackets.
_VARIANT = re.compile(r"(?<=\w)(?:[-_][a-z]{4})?(?:[-_](?:[a-z]{2}|\d{3}))?(?: ?\(.*\))?$")


class Header(NamedTuple):
    lines: int  # the header row, and any title above it
    headings: list[str]
    sides: list[int]  # the columns, from 0, whose headings name a language, the source or the target

    def rows(self, files: int) -> tuple[bytes, bytes]:
        """The header as a record, without and with the BOM that `cat` leaves at the start of each later file."""
        with_bom = ["\ufeff" + heading for heading in self.headings[:files]] + self.headings[files:]
        return ("\t".join(self.headings) + "\n").encode(), ("\t".join(with_bom) + "\n").encode()


def side_name(heading: str) -> str | None:
    """The language code that a heading names, or `SOURCE` or `TARGET`, or None."""
    heading = heading.strip().strip('"')
    if len(heading) > 60 or heading.endswith(".") or heading in WORDS_NOT_CODES:
        return None
    heading = heading.lower()
    for text in (heading, _VARIANT.sub("", heading)):
        words = [word for word in WORDS.findall(text) if word not in FILLERS]
        others = [word for word in words if word not in ROLES]
        if words and not others:
            return ROLES[words[0]]
        if len(others) == 1 and others[0] in LANGUAGE_CODES:
            return LANGUAGE_CODES[others[0]]
    return None


def find_header(rows: Sequence[Sequence[str]], name_of: Callable[[str], str | None] = side_name) -> Header | None:
    """The first row below any titles, if two of its cells name different sides."""
    number = next((n for n, row in enumerate(rows[:TITLE_ROWS], 1) if not _is_title(row)), 0)
    if not number:
        return None
    row = rows[number - 1]
    if any(" " in cell and (len(cell) > 60 or cell.endswith((".", "!"))) for cell in map(str.strip, row)):
        return None  # a sentence is not a heading
    names = {column: name for column, cell in enumerate(row) if (name := name_of(cell))}
    if len(names) > 2:  # with two other languages, `id` is an identifier and not Indonesian
        names = {column: name for column, name in names.items() if row[column].strip().lower() != "id"}
    if len(set(names.values())) < 2:
        return None
    below = rows[number] if number < len(rows) else ()
    if len(below) == len(row) and all(name_of(below[column]) for column in names):
        # Either a second row of headings, or records that state their languages: en TAB fr TAB text TAB text.
        is_second_row = len(names) == len(row) and len({name_of(cell) for cell in below}) > 1
        return Header(number + 1, list(below), list(names)) if is_second_row else None
    return Header(number, list(row), list(names))


def _is_title(row: Sequence[str]) -> bool:
    """Does the row have fewer than two non-empty cells, or a label and a value, as in `Date: TAB today`?"""
    cells = [cell.strip() for cell in row if cell.strip()]
    return len(cells) < 2 or (cells[0].endswith(":") and not cells[1].endswith((":", "：")))
