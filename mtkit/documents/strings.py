"""HTML, XML and wrapped text that arrive as a string and not as a file. Each `render` gives UTF-8."""

import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from html.entities import html5
from pathlib import Path
from typing import IO

from mtkit.documents.content import Adapter, Code, Inline, Kind, Segment, plain_text
from mtkit.documents.html import HtmlFile, Node, Tag, nested, text_nodes, written
from mtkit.documents.languages import Direction
from mtkit.errors import DataError
from mtkit.formats.document import Choices, Document

NAME = "the text"  # in messages

_PARAGRAPH_BREAK = re.compile(r"((?:\r?\n[ \t]*){2,})")
_XML_MARKUP = re.compile(
    r"""
    <!--.*?--> | <!\[CDATA\[.*?\]\]> | (?P<unclosed><!--|<!\[CDATA\[) | <[!?][^<>]*+>?
    | </?(?P<name>[^\W\d][\w:.-]*+)(?:"[^"<]*+"|'[^'<]*+'|[^<>"'])*+>
    | &(?P<entity>[^\W\d][\w.-]*+;)
    """,
    re.VERBOSE | re.DOTALL,
)


class _StringDocument(Document):
    def __init__(self, text: str) -> None:
        super().__init__(NAME, Path(), Choices(encoding="utf-8"))
        self._data = text.encode()

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        yield io.BytesIO(self._data)


def open_html(text: str, direction: Direction, ignored: Collection[str] = ()) -> Adapter:
    """A page or a fragment, which is treated exactly as an HTML file is."""
    return HtmlFile(_StringDocument(text), direction, {name.lower() for name in ignored})


class WrappedText(Adapter):
    """Plain text in which only a blank line ends a paragraph. The translation is wrapped at about the same places."""

    def __init__(self, text: str) -> None:
        super().__init__()
        parts = _PARAGRAPH_BREAK.split(text)
        self._parts = [part if index % 2 else self.add([part], keep_lines=True) for index, part in enumerate(parts)]

    def render(self) -> bytes:
        return "".join(part if isinstance(part, str) else plain_text(part.content) for part in self._parts).encode()


class XmlFragment(Adapter):
    """XML of any vocabulary, with or without a root. Its tags are written again exactly as they were.

    An element is part of a sentence if its parent has text, or if it is `non_splitting`. Any other ends a sentence.
    """

    def __init__(
        self,
        text: str,
        ignored: Collection[str] = (),
        splitting: Collection[str] = (),
        non_splitting: Collection[str] = (),
    ) -> None:
        super().__init__()
        self._ignored, self._splitting, self._non_splitting = set(ignored), set(splitting), set(non_splitting)
        self._root = self.add(self._content(nested(_xml_nodes(text), closed_by={})))

    def render(self) -> bytes:
        return written([self._root]).encode()

    def _content(self, nodes: Sequence[Node], in_sentence: bool = False) -> list[Inline]:
        in_sentence = in_sentence or any(isinstance(node, str) and node.strip() for node in nodes)
        return [self._code(node, in_sentence) if isinstance(node, Tag) else node for node in nodes]

    def _code(self, tag: Tag, in_sentence: bool) -> Code:
        if not tag.name or tag.is_end:  # a comment, a CDATA section, or an end tag with no start
            return Code(Kind.MARK, tag)
        is_inline = tag.name not in self._splitting and (in_sentence or tag.name in self._non_splitting)
        if tag.name in self._ignored or not tag.children:
            tag.content = _untranslated(tag.children)
            if tag.name in self._splitting:
                return Code(Kind.BOUNDARY, tag)
            return Code(Kind.BREAK if tag.name == "br" else Kind.WORD, tag)
        if is_inline and tag.end:
            return Code(Kind.PAIR, tag, self._content(tag.children, in_sentence=True))
        tag.content = [self.add(self._content(tag.children))]
        return Code(Kind.BOUNDARY, tag)


def _untranslated(nodes: Sequence[Node]) -> list[Inline | Segment]:
    for node in nodes:
        if isinstance(node, Tag):
            node.content = _untranslated(node.children)
    return [Code(Kind.WORD, node) if isinstance(node, Tag) else node for node in nodes]


def _xml_nodes(text: str) -> list[Node]:
    """HTML's parser would give meanings to names such as `script`, and an XML parser would not keep the spelling."""
    nodes: list[Node] = []
    start = 0
    for markup in _XML_MARKUP.finditer(text):
        raw, name = markup[0], markup["name"] or ""
        if markup["entity"] in html5:
            continue
        if markup["unclosed"]:
            raise DataError(f"{NAME}: a comment or a CDATA section is never closed; is it cut short?")
        nodes += text_nodes(text[start : markup.start()])
        start = markup.end()
        if markup["entity"]:  # one that the document defines for itself stands for a word
            nodes.append(Code(Kind.WORD, raw))
        else:
            nodes.append(Tag(raw, name, is_end=raw[1] == "/", is_void=not name or raw.endswith("/>")))
    return nodes + text_nodes(text[start:])
