"""HTML. Translations are put into the file's own text, so tags, comments and spacing stay exactly as they were."""

import html
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from html.parser import HTMLParser
from itertools import accumulate, groupby

from mtkit.documents.anchors import linked_anchors
from mtkit.documents.content import Adapter, Code, Inline, Kind, Segment, plain_text
from mtkit.documents.files import TextFile
from mtkit.documents.languages import Direction, is_right_to_left
from mtkit.formats.document import Document

TEMPLATE = re.compile(r"(\{\{[^{}]*\}\}\}?|\{%[^{}]*%\}|<%[^<>]*%>)")  # of Jinja, Liquid, Hugo, Vue and ERB


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_VOID = _names("area base br col embed hr img input link meta param source track wbr")
_CODE = _names("code kbd samp var tt math svg pre script style textarea xmp iframe")
_INLINE = _names(
    "a abbr acronym b bdi bdo big br cite code data del dfn em font i img ins kbd mark math nobr picture q s samp "
    "small source span strike strong sub sup svg time tt u var wbr"
)
# The end tags that HTML lets a page leave out: for each element, the start tags that close it.
_CLOSED_BY = {
    "p": _names(
        "address article aside blockquote dd details div dl dt fieldset figure footer form h1 h2 h3 h4 h5 h6 header hr "
        "li main menu nav ol p pre section table td th tr ul"
    ),
    "li": _names("li"),
    "head": _names("body"),
    "option": _names("option optgroup"),
    "tr": _names("tr tbody tfoot"),
    **dict.fromkeys(["dt", "dd"], _names("dt dd")),
    **dict.fromkeys(["td", "th", "caption"], _names("td th tr tbody tfoot")),
}
_TEXT_ATTRIBUTES = {"alt", "title", "placeholder", "aria-label", "aria-description", "label"}
_TEXT_META = re.compile(r"(?:og:|twitter:)?(?:description|title|keywords|image:alt)", re.I)
_ATTRIBUTE = re.compile(r"""(?<![^\s"'/])([^\s"'<>/=]+)\s*=\s*("[^"]*"|'[^']*'|[^\s>]*)""")
_CHARSET = re.compile(rb"""(?:<meta\s[^<>]*?charset|<\?xml\s[^<>]*?encoding)\s*=\s*["']?([\w.:-]+)""", re.I)


class _Text(str):
    """Text that remembers how it was written, for as long as it is not translated."""

    raw: str


@dataclass
class Tag:
    """A start tag, an end tag, or other markup, which has no name. A start tag becomes the whole element."""

    raw: str
    name: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    is_end: bool = False
    is_void: bool = False
    children: "list[Node]" = field(default_factory=list)
    end: str = ""
    content: "list[Inline | Segment]" = field(default_factory=list)  # of an element that is not a pair
    translated: dict[str, Segment] = field(default_factory=dict)  # attributes
    is_translatable: bool = False

    def start(self) -> str:
        def translated(found: re.Match[str]) -> str:
            segment = self.translated.get(found[1].lower())
            return (
                f'{found[1]}="{html.escape(plain_text(segment.content))}"' if segment and segment.changed else found[0]
            )

        return _ATTRIBUTE.sub(translated, self.raw) if self.translated else self.raw


Node = Tag | Inline


class HtmlFile(Adapter):
    def __init__(self, document: Document, direction: Direction, ignored: Collection[str] = ()) -> None:
        """The elements that are `ignored` are treated as if they had `translate="no"`."""
        super().__init__()
        declared = _CHARSET.search(re.sub(rb"(?s)<!--.*?-->", b"", document.head()[:4096]))
        # A declaration that can be read as ASCII is not UTF-16, whatever it says.
        encoding = declared[1].decode() if declared and not declared[1].lower().startswith(b"utf-16") else None
        self._file = TextFile.read(document, encoding)
        self._direction = direction
        self.linked_anchors = linked_anchors(self._file.text)
        parser = Tokenizer()
        self._nodes = parser.tokenize(self._file.text)
        if parser.unclosed_line:
            raise document.error(
                "a tag, comment or script is never closed; is the file cut short?", parser.unclosed_line
            )
        for node in self._nodes:
            if isinstance(node, Tag) and node.name in ignored:
                node.attributes["translate"] = "no"
        self._content = blocks(self, nested(self._nodes))

    def render(self) -> bytes:
        source, target = self._direction
        if target and any(segment.changed for segment in self.segments):
            _set_language([node for node in self._nodes if isinstance(node, Tag) and not node.is_end], source, target)
        text = ("\ufeff" if self._file.has_bom else "") + written(self._content)
        return text.encode(self._file.codec, "xmlcharrefreplace")


class Tokenizer(HTMLParser):
    """Cuts HTML into tags and text, which together are the whole input."""

    def tokenize(self, text: str) -> list[Node]:
        self._line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        self._events: list[tuple[int, Tag | None]] = []  # each with its offset; None is text
        try:
            self.feed(text + "<!---->")  # the parser holds back the last text until markup follows
        except AssertionError:  # html.parser's way to refuse a malformed <![ section
            self._events.clear()
        is_complete = bool(self._events) and self._events[-1][0] == len(text)
        self.unclosed_line = 0 if is_complete else self.getpos()[0]
        if not is_complete:
            return [Tag(text, is_void=True)]
        nodes: list[Node] = []
        for (start, tag), (end, _) in zip(self._events, self._events[1:], strict=False):
            if tag:
                tag.raw = text[start:end]
            nodes += [tag] if tag else text_nodes(text[start:end])
        return nodes

    def _add(self, tag: Tag | None) -> None:
        line, column = self.getpos()
        if tag or not self._events or self._events[-1][1]:
            self._events.append((self._line_starts[line - 1] + column, tag))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add(Tag("", tag, {name: value or "" for name, value in reversed(attrs)}, is_void=tag in _VOID))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add(Tag("", tag, {name: value or "" for name, value in reversed(attrs)}, is_void=True))

    def handle_endtag(self, tag: str) -> None:
        self._add(Tag("", tag, is_end=True))

    def handle_data(self, data: str) -> None:
        self._add(None)

    def handle_comment(self, data: str) -> None:
        self._add(Tag("", is_void=True))

    def handle_decl(self, decl: str) -> None:
        self.handle_comment(decl)

    handle_pi = unknown_decl = handle_comment


def text_nodes(raw: str) -> list[Node]:
    nodes: list[Node] = []
    for index, part in enumerate(TEMPLATE.split(raw)):
        if index % 2:
            nodes.append(template_code(part))
        elif part:
            text = _Text(html.unescape(part))
            text.raw = part
            nodes.append(text)
    return nodes


def template_code(raw: str) -> Code:
    return Code(Kind.WORD, raw, text=raw) if raw.startswith(("{{", "<%=")) else Code(Kind.BOUNDARY, raw)


def nested(nodes: Sequence[Node], closed_by: Mapping[str, frozenset[str]] = _CLOSED_BY) -> list[Node]:
    """Put the nodes between a start tag and its end tag into the start tag's `children`."""
    stack = [Tag("")]
    for node in nodes:
        if not isinstance(node, Tag):
            stack[-1].children.append(node)
        elif node.is_end and any(tag.name == node.name for tag in stack[1:]):
            while (closed := stack.pop()).name != node.name:
                pass
            closed.end = node.raw
        else:
            while not node.is_end and node.name in closed_by.get(stack[-1].name, ()):
                stack.pop()
            stack[-1].children.append(node)
            if not node.is_void and not node.is_end:
                stack.append(node)
            if len(stack) > 1000:
                raise RecursionError
    return stack[0].children


def blocks(adapter: Adapter, nodes: Sequence[Node], translate: bool = True) -> list[Inline | Segment]:
    """Add a segment for each stretch of text and inline elements."""
    content: list[Inline | Segment] = []
    for is_block, group in groupby(nodes, key=_is_block):
        items = inline_content(adapter, list(group), translate)
        if translate and not is_block and plain_text(items).strip():
            content.append(adapter.add(items))
        else:
            content += items
    return content


def inline_content(adapter: Adapter, nodes: Sequence[Node], translate: bool = True) -> list[Inline]:
    return [_code(adapter, node, translate) if isinstance(node, Tag) else node for node in nodes]


def _is_block(node: Node) -> bool:
    if not isinstance(node, Tag) or not node.name:
        return False
    is_inline = node.name in _INLINE or "-" in node.name  # a custom element is inline by default
    return not is_inline or (node.name not in _CODE and any(map(_is_block, node.children)))


def _code(adapter: Adapter, tag: Tag, inherited: bool) -> Code:
    stated = tag.attributes.get("translate", "inherit").lower()
    translate = {"yes": True, "": True, "no": False}.get(stated, inherited)
    translate = translate and "notranslate" not in tag.attributes.get("class", "").split()
    for name, value in tag.attributes.items():
        if translate and value.strip() and _is_text_attribute(tag, name):
            tag.translated[name] = adapter.add([value])
    translate = tag.is_translatable = translate and tag.name not in _CODE
    is_block = _is_block(tag)
    if not is_block and translate and inherited and tag.end and tag.children:
        return Code(Kind.PAIR, tag, inline_content(adapter, tag.children))
    tag.content = blocks(adapter, tag.children, translate)
    if is_block or (tag.children and not tag.end):
        return Code(Kind.BOUNDARY, tag)
    if tag.name == "br":
        return Code(Kind.BREAK, tag)
    text = plain_text([item for item in tag.content if not isinstance(item, Segment)])
    return Code(Kind.WORD if tag.children or tag.name == "img" else Kind.MARK, tag, text=text)


def _is_text_attribute(tag: Tag, name: str) -> bool:
    if tag.name == "meta":
        return name == "content" and bool(
            _TEXT_META.fullmatch(tag.attributes.get("name") or tag.attributes.get("property", ""))
        )
    if name == "value":  # a button that has a name sends its value to the server
        is_button = tag.name == "input" and tag.attributes.get("type", "").lower() in ("submit", "reset", "button")
        return is_button and "name" not in tag.attributes
    return name in _TEXT_ATTRIBUTES


def _escape(text: str) -> str:
    return without_template_tags(html.escape(text, quote=False))


def without_template_tags(text: str) -> str:
    """A site generator would run `{{ name }}`, but a browser shows a character reference as the same text."""
    return re.sub(r"\{(?=[{%#])", "&#123;", text)


def _no_other_codes(code: Code) -> str:
    raise TypeError(code)


def written(
    content: Sequence[Inline | Segment],
    escape: Callable[[str], str] = _escape,
    write_code: Callable[[Code], str] = _no_other_codes,
) -> str:
    """Markdown, which may hold HTML, gives its own way to write text, and codes that are not HTML."""
    parts = []
    for item in content:
        if isinstance(item, Segment):
            parts.append(written(item.content, escape, write_code))
        elif isinstance(item, str):
            parts.append(item.raw if isinstance(item, _Text) else escape(item))
        elif isinstance(tag := item.original, Tag):
            parts.append(tag.start() + written(item.children or tag.content, escape, write_code) + tag.end)
        else:
            parts.append(item.original if isinstance(item.original, str) else write_code(item))
    return "".join(parts)


def _set_language(tags: list[Tag], source: str | None, target: str) -> None:
    """Change `lang` and `dir` on the page, and on each translated element that states those of the source."""
    old_direction, direction = ("rtl" if is_right_to_left(language) else "ltr" for language in (source, target))
    root = next((tag for tag in tags if tag.name in ("html", "body")), None)
    for tag in tags:
        values = {}
        for name in ("lang", "xml:lang"):
            stated = tag.attributes.get(name, "").lower().partition("-")[0]
            if tag is root or (tag.is_translatable and source and stated == source.partition("-")[0]):
                values[name] = target
        is_text = tag.is_translatable and tag.name not in ("bdo", "input")
        if tag is root or (is_text and tag.attributes.get("dir", "").lower() == old_direction):
            values["dir"] = direction
        for name, value in values.items():
            tag.translated[name] = Segment([value], changed=tag.attributes.get(name) != value)
    if root and direction == "rtl" and "dir" not in root.attributes:
        root.raw = root.raw[:-1] + ' dir="rtl">'
    elif not root and direction != old_direction and tags and tags[0].raw.lower().startswith("<!doctype"):
        tags[0].raw += f'<html dir="{direction}">'  # a page may leave out this tag
