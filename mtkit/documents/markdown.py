"""CommonMark with GitHub's tables. Only the text of paragraphs, headings, cells and HTML blocks is rewritten."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from mtkit.documents import html
from mtkit.documents.anchors import HeadingAnchors, linked_anchors
from mtkit.documents.content import Adapter, Code, Kind, Segment, plain_text
from mtkit.documents.files import TextFile
from mtkit.documents.languages import Direction
from mtkit.formats.document import Document

_FRONT_MATTER = re.compile(r"\A(---|\+\+\+)[ \t]*\n(?=[\w\"'#\[])(?:.*\n)*?(?:\1|\.\.\.)[ \t]*(?:\n|\Z)")
# The syntax of common extensions, which CommonMark takes for text.
_EXTENSIONS = [
    (Kind.BOUNDARY, re.compile(r"(?m)\n?^(?:\[![A-Z]+\]\n?|\[\^[^\]\s]+\]:|\[[ xX]\](?= )|(?::::|!!!|\?\?\?).*\n?)")),
    (Kind.BOUNDARY, re.compile(r"\{%[^{}]*%\}|\{[#:][^{}]*\}|\$\$[^$]+\$\$")),
    (Kind.MARK, re.compile(r"\[\^[^\]\s]+\]")),
    (Kind.WORD, re.compile(r"\{\{[^{}]*\}\}|\[\[[^\[\]\n]+\]\]|\$(?=\S)[^$\n]{1,300}(?<=\S)\$(?!\d)")),
    (Kind.MARK, re.compile(r"(?<![\w:]):[a-z][a-z0-9_+-]{1,40}:(?![\w:`])")),  # the name of an emoji
]
_URL = re.compile(r"((?:https?://|www\.)[^\s<>]*[^\s<>.,:;!?)\"'])")
_SPECIAL = re.compile(r"[\\*`\[\]~|]|(?<![^\W_])_|_(?![^\W_])|<(?!\s)|&(?=#?\w+;)|\{(?=:)|\$(?=[^$]*\S\$(?!\d))")
_BLOCK_START = re.compile(r"(?m)^([ \t]*(?:\d+(?=[.)](?:\s|$)))?)((?<=\d)[.)]|[#>]|[-+=](?=[-=\s]|$))")
_EXPLICIT_ID = re.compile(r"\{:? ?#[^{}]*\}\Z")
_EMPHASIS = ("em_open", "strong_open", "s_open")
# Markers for escapes that depend on the surrounding text. Neither character is ever in a translation.
_LINK = "\x00"  # an exclamation mark before a link would make it an image
_AT_LINE_START = "\x01"  # the next character could begin a list, a heading or a quotation


@dataclass
class _Markup:
    """Emphasis, a link or an image."""

    start: str
    end: str
    tag: str = ""  # the HTML element that can take the place of emphasis
    alt_text: Segment | None = None


@dataclass
class _Block:
    """`text[start:end]` of the file."""

    start: int
    end: int
    content: Sequence[Segment | Code | str]
    segments: list[Segment]
    kind: str  # html, paragraph, heading, th or td
    indentation: str  # of each line after the first, such as that of a list item or a quotation
    heading: str | None = None  # its source text, if renderers make an anchor from that


class MarkdownFile(Adapter):
    def __init__(self, document: Document, direction: Direction) -> None:
        super().__init__()
        self._file = TextFile.read(document)
        self._blocks: list[_Block] = []
        lines = [line.rstrip("\r\n").replace("\0", "\ufffd") for line in self._file.lines]
        line_starts = [0, *accumulate(map(len, self._file.lines))]
        text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), "\n".join(lines))
        self.linked_anchors = linked_anchors(text)
        tokens = _parser().parse(text)
        for index, token in enumerate(tokens):
            if token.type not in ("inline", "html_block") or not token.content.strip() or not token.map:
                continue
            kind = "html" if token.type == "html_block" else tokens[index - 1].type.removesuffix("_open")
            if kind == "heading" and not tokens[index - 1].markup.startswith("#"):
                kind = "paragraph"  # with a line under it
            first, own = token.map[0], token.content.strip(" \t\n").split("\n")
            last = first + len(own) - 1
            if kind in ("th", "td"):
                own = [own[0].replace("|", "\\|")]
                done = self._blocks[-1].end - line_starts[first] if self._blocks else 0
                column = lines[first].find(own[0], max(done, 0))
            elif kind == "heading":
                column = lines[first].find(own[0], lines[first].index("#") + len(tokens[index - 1].markup))
            else:
                column = lines[first].rfind(own[0].strip(" \t"))
            if column < 0:
                raise document.error("this text cannot be found again to replace it; simplify the line", first + 1)
            end = column + len(own[0]) if len(own) == 1 else len(lines[last].rstrip(" \t"))
            count = len(self.segments)
            if kind == "html":
                content = html.blocks(self, html.nested(html.Tokenizer().tokenize("\n".join(own))))
            else:
                content = [self.add(self._content(iter(token.children or ())))]
            indentation = re.sub(r"[^>\t]", " ", lines[first][:column])
            span = line_starts[first] + column, line_starts[last] + end
            self._blocks.append(_Block(*span, content, self.segments[count:], kind, indentation))
            if tokens[index - 1].type == "heading_open" and kind != "html" and not _EXPLICIT_ID.search(token.content):
                self._blocks[-1].heading = plain_text(self.segments[-1].content)

    def render(self) -> bytes:
        parts, done = [], 0
        old_anchors, new_anchors = HeadingAnchors(), HeadingAnchors()
        for block in self._blocks:
            lost_anchors: set[str] = set()
            if block.heading is not None:
                lost_anchors = old_anchors(block.heading) - new_anchors(plain_text(block.segments[-1].content))
            if any(segment.changed for segment in block.segments):
                text = html.written(block.content) if block.kind == "html" else _inline_text(block)
                text += "".join(f'<a id="{anchor}"></a>' for anchor in sorted(lost_anchors & self.linked_anchors))
                parts += [
                    self._file.text[done : block.start],
                    text.replace("\n", self._file.newline + block.indentation),
                ]
                done = block.end
        return self._file.encode("".join(parts) + self._file.text[done:])

    def _content(self, tokens: Iterator[Token]) -> list[Code | str]:
        """Reads as far as the token that closes the present pair."""
        nodes: list[html.Node] = []
        for token in tokens:
            if token.nesting < 0:
                break
            if token.type == "link_open" and token.markup == "autolink":
                nodes.append(Code(Kind.WORD, token.meta["raw"], text=token.meta["raw"][1:-1]))
                self._content(tokens)
            elif token.type == "link_open":
                nodes.append(Code(Kind.PAIR, _Markup("[", token.meta["end"]), self._content(tokens)))
            elif token.nesting > 0:
                nodes.append(Code(Kind.PAIR, _Markup(token.markup, token.markup, token.tag), self._content(tokens)))
            elif token.type == "image":
                alt_text = self.add(self._content(iter(token.children or ())))
                nodes.append(Code(Kind.WORD, _Markup("![", token.meta["end"], alt_text=alt_text)))
            elif token.type == "html_inline":
                nodes += html.Tokenizer().tokenize(token.content)
            elif token.type == "code_inline":
                nodes.append(Code(Kind.WORD, token.meta["raw"], text=token.content))
            elif token.type == "extension":
                kind = token.meta["kind"]
                nodes.append(Code(kind, token.content, text=token.content if kind is Kind.WORD else ""))
            elif token.type == "hardbreak":
                nodes.append(Code(Kind.BREAK, "  \n"))
            elif token.type == "softbreak":
                nodes.append("\n")
            else:
                parts = enumerate(_URL.split(token.content.replace("\n", " ")))
                nodes += [Code(Kind.WORD, part, text=part) if odd % 2 else part for odd, part in parts if part]
        return html.inline_content(self, html.nested(nodes))


def _inline_text(block: _Block) -> str:
    """Whether * and _ make emphasis depends on the characters around them. Where they would not, HTML is used."""

    def write(use_html: bool) -> str:
        def write_code(code: Code) -> str:
            markup = code.original
            inner = html.written([markup.alt_text] if markup.alt_text else code.children, _escape, write_code)
            if not markup.tag:
                return (_LINK if markup.start == "[" else "") + markup.start + inner + markup.end
            start, end = (f"<{markup.tag}>", f"</{markup.tag}>") if use_html else (markup.start, markup.end)
            emphasis.append(markup)
            before, words, after = inner.partition(inner.strip()) if inner.strip() else ("", inner, "")
            return before + start + words + end + after

        text = html.written(block.content, _escape, write_code).replace(f"!{_LINK}", "\\!").replace(_LINK, "")
        if block.kind == "paragraph":
            text = re.sub(rf"(?m)^([ \t]*\d*){_AT_LINE_START}", r"\1\\", text)
        return text.replace(_AT_LINE_START, "")

    emphasis: list[_Markup] = []
    text = write(use_html=False)
    if emphasis and len(emphasis) != sum(
        token.type in _EMPHASIS for token in _parser().parseInline(text)[0].children or ()
    ):
        text = write(use_html=True)
    if block.kind in ("th", "td"):
        return re.sub(r"(?<!\\)\|", r"\\|", text)
    if block.kind == "heading":
        return re.sub(r"(?<!\S)#(?=#*\s*\Z)", r"\\#", text)
    return text


def _escape(text: str) -> str:
    escaped = html.without_template_tags(_SPECIAL.sub(r"\\\g<0>", text))
    return _BLOCK_START.sub(rf"\1{_AT_LINE_START}\2", escaped)


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parser.inline.ruler.before("newline", "extension", _extension)
    parser.inline.ruler.at("backticks", _recording(rules_inline.backtick))
    parser.inline.ruler.at("autolink", _recording(rules_inline.autolink))
    parser.inline.ruler.at("link", _recording(rules_inline.link))
    parser.inline.ruler.at("image", _recording(rules_inline.image))
    return parser


def _extension(state: StateInline, silent: bool) -> bool:
    if silent and state.src[state.pos] == "[":  # the search for a link's end would take it for a nested link
        return False
    for kind, pattern in _EXTENSIONS:
        found = pattern.match(state.src, state.pos, state.posMax)
        if found and not (found[0].endswith("]") and state.src.startswith("(", found.end())):
            if not silent:
                token = state.push("extension", "", 0)
                token.content, token.meta = found[0], {"kind": kind}
            state.pos = found.end()
            return True
    return False


def _recording(rule: Callable[[StateInline, bool], bool]) -> Callable[[StateInline, bool], bool]:
    """markdown-it keeps no positions within a paragraph. This rule notes on its token how the source wrote it."""

    def recording_rule(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        token = next((token for token in state.tokens[count:] if token.type != "text"), None)
        if token:
            raw = token.meta["raw"] = state.src[start : state.pos]
            if raw.startswith(("[", "![")):
                bracket = start + raw.index("[")
                label_end = state.md.helpers.parseLinkLabel(state, bracket)
                end = state.src[label_end : state.pos]
                # The text of [name] and [name][] is also the name of the target, which must stay.
                token.meta["end"] = f"][{state.src[bracket + 1 : label_end]}]" if end in ("]", "][]") else end
        return True

    return recording_rule
