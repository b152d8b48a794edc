"""Find tags and character entities, and distinguish them from text that only looks like them."""

import re

# Every attribute must have a value, so that <file name> and <a@b.org> count as text.
_TAG = re.compile(
    r"""</?[A-Za-z][\w:-]*+(?:\s++[\w:-]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s<>"']++))*+\s*+/?>|<![-A-Z][^<>]*+>"""
)
# <file> and <empty> are words in angle brackets. A tag is certain if it closes, has an attribute, is a comment,
# or has one of the HTML names that are not words.
_CERTAIN = re.compile(
    r"<[/!]|.*(?:=|/>)|<(?:[bipu]|[bh]r|em|li|[uo]l|t[dhr]|d[dlt]|h[1-6]|div|span|tbody|html)\b(?!-)", re.I
)
_BLOCK_TAG = re.compile(r"</?(?:br|p|div|li|[uo]l|t[dhr]|table|h[1-6r]|d[dt]|option|title|section)\b", re.I)

_ENTITY = re.compile(
    r"(?<!\w)`++[^`]*+`++"  # a code span, in which an entity is meant as written
    r"|&(?P<layers>(?:amp;|#0*38;|#[xX]0*26;)*+)(?P<name>#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z][A-Za-z0-9]{1,31};)?"
)
_QUOTE_PAIRS = {"''", '""', "‘’", "“”", "«»", "„“"}
_AFTER_GREEK = "\u0400"  # single Greek letters are common as symbols


def tags(text: str) -> list[str]:
    """The tags of a line that has real markup. Other lines have none."""
    found = _TAG.findall(text)
    return found if any(_CERTAIN.match(tag) for tag in found) else []


def is_block_tag(tag: str) -> bool:
    return bool(_BLOCK_TAG.match(tag))


def strip_tags(text: str) -> str:
    return _TAG.sub(lambda tag: " " if is_block_tag(tag[0]) else "", text) if tags(text) else text


def decode_entities(text: str) -> str:
    """Decode entities, except those that the markup needs and those that are shown as examples."""
    found = tags(text)
    needed = set("<>&") if found else set()
    if any("&" in tag for tag in found):  # a quotation mark could end an attribute
        needed |= set("\"'")

    def replacement(match: re.Match[str]) -> str:
        if match[0][0] == "`" or (found and match["layers"]):
            return match[0]
        name = match["name"] or ""
        decoded = _character(name) or "&" + name
        if decoded[0] in needed or _is_example(match, decoded):
            return match[0]
        return re.sub(r"[\t-\r]", " ", decoded)

    return _ENTITY.sub(replacement, text)


def _is_example(entity: re.Match[str], decoded: str) -> bool:
    """An entity is an example if it is alone in quotation marks, or is a single non-Latin letter in Latin text."""
    text = entity.string
    around = text[entity.start() - 1 : entity.start()] + text[entity.end() : entity.end() + 1]
    if around in _QUOTE_PAIRS:
        return True
    is_lone_letter = around.isspace() and decoded.isalpha() and decoded >= _AFTER_GREEK and text.count("&") == 1
    return is_lone_letter and not any(character.isalpha() and character >= _AFTER_GREEK for character in text)


def _character(name: str) -> str | None:
    import html.entities

    if not name.startswith("#"):
        return html.entities.html5.get(name)  # only whole names count: html.unescape would find &copy in &copyright;
    decoded = html.unescape("&" + name)
    if decoded == "\ufffd":
        return None
    # html.unescape deletes control characters, some of which separate words.
    return decoded or chr(int(name[2:-1], 16) if name[1] in "xX" else int(name[1:-1]))
