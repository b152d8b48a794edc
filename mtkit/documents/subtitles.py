"""SRT and WebVTT. Sentences are rebuilt across cues, translated, and shared out among the same cues."""

import html
import math
import re
from dataclasses import dataclass, field
from itertools import takewhile

from mtkit.documents.content import Adapter, Code, Inline, Kind, Segment, merged, plain_text, share_out, stripped
from mtkit.documents.files import TextFile
from mtkit.documents.languages import Direction
from mtkit.formats import subtitles
from mtkit.formats.document import Document
from mtkit.text.sentences import SentenceSplitter
from mtkit.text.wrapping import join, unspaced

MAX_LINE_LENGTH = 42  # the usual limit of subtitling guidelines
MAX_CUES_IN_SENTENCE = 6
# Seconds between two cues of one sentence: if the second begins with a small letter, and if it does not.
_MAX_PAUSE, _MAX_PAUSE_BEFORE_CAPITAL = 5.0, 1.0

_TIME = r"(?:(\d{1,4})[:.,])?(\d{1,2})[:.,](\d{1,2})[.,:](\d{1,3})"
_TIMING = re.compile(rf"\s*{_TIME} *-[ -] *> *{_TIME}")
_TAG = re.compile(r"(</?[A-Za-z][^<>]*>|\{\\[^{}]*\}|\{/?[biu]\})")
_WORD_TIME = re.compile(r"<[\d:.]+>")  # of WebVTT; it times a word of the source, so a translation has none
_STYLE_OVER_LINES = re.compile(r"</([biu])>[ \t]*\n[ \t]*<\1>(?![ \t]*[-–—])")
_NEW_SPEAKER = re.compile(r"(?:<[^<>]*>|\{[^{}]*\}|\s)*?(?:[-–—](?!\d)|<v[ .]|&gt;&gt;|>>|[A-Z][A-Z ]+:)")
_OPENING = re.compile(r"(?:[-–—](?!\d)|>>|[♪♫#\s])*")
_CLOSING = re.compile(r"(?<![♪♫\s])[♪♫\s]*\Z")
_SENTENCE_END = re.compile(r"""[.?!…。！？؟।)\]♪][\s"'»”’」]*\Z""")


@dataclass
class _Turn:
    """What one speaker says in one cue. `before` and `after` are the dash and the tags around all of it."""

    before: str
    after: str
    parts: list[list[Inline]]  # a sentence or a part of one, each
    line_count: int


@dataclass
class _Cue:
    first_line: int
    end_line: int
    start: float
    end: float
    turns: list[_Turn] = field(default_factory=list)
    changed: bool = False


@dataclass
class _Sentence:
    parts: list[tuple[_Cue, list[Inline]]]
    segment: Segment


class _Subtitles(Adapter):
    def __init__(self, document: Document, direction: Direction) -> None:
        super().__init__()
        self._file = TextFile.read(document)
        self._target = direction.target
        self._splitter = SentenceSplitter(direction.source)
        lines = [line.rstrip("\r\n") for line in self._file.lines]
        for number, line in enumerate(lines, 1):
            if len(line) > subtitles.MAX_LINE_LENGTH:
                raise document.error(
                    f"over {subtitles.MAX_LINE_LENGTH:,} characters, so this is not a subtitle", number
                )
        self._cues = self._find_cues(document, lines)
        self._sentences: list[_Sentence] = []
        for cue in self._cues:
            text = _STYLE_OVER_LINES.sub("\n", _WORD_TIME.sub("", "\n".join(lines[cue.first_line : cue.end_line])))
            for turn_lines in _by_speaker(text):
                cue.turns.append(self._turn(turn_lines))
                for index, part in enumerate(cue.turns[-1].parts):
                    may_continue = index == 0 and len(cue.turns) == 1 and not _NEW_SPEAKER.match(turn_lines[0])
                    self._add_part(cue, part, may_continue)

    def render(self) -> bytes:
        for sentence in self._sentences:
            if sentence.segment.changed:
                weights = [len(plain_text(part)) for _, part in sentence.parts]
                shown: list[Inline] = []
                for (cue, part), share in zip(
                    sentence.parts, share_out(sentence.segment.content, weights), strict=True
                ):
                    shown = stripped(share) or shown  # with too few words, the last ones stay on the screen
                    part[:], cue.changed = shown, True
        lines = self._file.lines
        for cue in self._cues:
            if cue.changed:
                last = lines[cue.end_line - 1]
                text = self._file.newline.join(line for turn in cue.turns for line in self._lines(turn, len(cue.turns)))
                lines[cue.first_line : cue.end_line] = [""] * (cue.end_line - cue.first_line)
                lines[cue.first_line] = text + last[len(last.rstrip("\r\n")) :]
        self._update_header(lines)
        return self._file.encode("".join(lines))

    def _update_header(self, lines: list[str]) -> None:
        """Only WebVTT has one."""

    def _find_cues(self, document: Document, lines: list[str]) -> list[_Cue]:
        raise NotImplementedError

    def _escape(self, text: str) -> str:
        raise NotImplementedError

    def _unescape(self, text: str) -> str:
        raise NotImplementedError

    def _turn(self, lines: list[str]) -> _Turn:
        content = self._content(join(lines))
        before = after = ""
        while content:
            first, last = content[0], content[-1]
            if isinstance(first, Code) and (first.kind is Kind.MARK or len(content) == 1):
                before, after = before + first.original[0], first.original[1] + after
                content = first.children + content[1:]
            elif isinstance(last, Code) and last.kind is Kind.MARK:
                after = last.original[0] + after
                content = content[:-1]
            elif isinstance(first, str) and (found := _OPENING.match(first)) and found[0]:
                before += self._escape(found[0])
                content = merged([first[found.end() :], *content[1:]])
            elif isinstance(last, str) and (found := _CLOSING.search(last)) and found[0]:
                after = found[0] + after
                content = merged([*content[:-1], last[: found.start()]])
            else:
                break
        is_plain = len(content) == 1 and isinstance(content[0], str)
        parts: list[list[Inline]] = [[text] for text in self._splitter(plain_text(content))] if is_plain else [content]
        return _Turn(before, after, list(filter(None, parts)), len(lines))

    def _content(self, text: str) -> list[Inline]:
        """A code's `original` is its opening and its closing tag."""
        stack: list[tuple[str, list[Inline]]] = [("", [])]
        for index, part in enumerate(_TAG.split(text)):
            opening, content = stack[-1]
            if index % 2 == 0:
                content.append(self._unescape(part))
            elif part[1] == "/" and re.split(r"[ .>}]", opening[1:].lower())[0] == part[2:-1].lower() and opening:
                stack.pop()
                stack[-1][1].append(Code(Kind.PAIR, (opening, part), merged(content)))
            elif part[1] in "/\\":
                content.append(Code(Kind.MARK, (part, "")))
            else:
                stack.append((part, []))
        result = stack[0][1]
        for opening, content in stack[1:]:
            result += [Code(Kind.MARK, (opening, "")), *content]
        return merged(result)

    def _add_part(self, cue: _Cue, part: list[Inline], may_continue: bool) -> None:
        if may_continue and self._sentences and _continues(self._sentences[-1], cue, part):
            sentence = self._sentences[-1]
            sentence.parts.append((cue, part))
            sentence.segment.content = _joined([part for _, part in sentence.parts])
        else:
            self._sentences.append(_Sentence([(cue, part)], self.add(list(part))))

    def _lines(self, turn: _Turn, speakers: int) -> list[str]:
        """One line for each of several speakers; otherwise two, or as many as before, if the text needs them."""
        content = _joined(turn.parts)
        text = plain_text(content)
        width = MAX_LINE_LENGTH // 2 if unspaced(text[:2]) else MAX_LINE_LENGTH
        count = min(math.ceil(len(text) / width), max(turn.line_count, 1 if speakers > 1 else 2))
        lines = [self._written(stripped(line)) for line in share_out(content, [1] * max(count, 1)) if line] or [""]
        lines[0] = turn.before + lines[0]
        lines[-1] += turn.after
        return lines

    def _written(self, content: list[Inline]) -> str:
        return "".join(
            self._escape(item)
            if isinstance(item, str)
            else item.original[0] + self._written(item.children) + item.original[1]
            for item in content
        )


class SrtFile(_Subtitles):
    def _find_cues(self, document: Document, lines: list[str]) -> list[_Cue]:
        count = sum(1 for _ in subtitles.read(document))  # it refuses a damaged file
        timings = [(index, found) for index, line in enumerate(lines) if (found := _TIMING.match(line))]
        if len(timings) != count:
            raise document.error("a time line is not of the form 00:00:01,000 --> 00:00:02,000; correct it")
        cues = []
        for (index, timing), (end, _) in zip(timings, [*timings[1:], (len(lines), None)], strict=False):
            if end < len(lines) and end - 1 > index and lines[end - 1].strip().isdigit():
                end -= 1  # the next cue's number
            while end - 1 > index and not lines[end - 1].strip():
                end -= 1
            cues.append(_cue(index, end, timing))
        return cues

    def _escape(self, text: str) -> str:
        """SRT has no escapes, so what would be read as a tag or a time line gets a similar character."""
        text = re.sub(r"<(?=[A-Za-z/])", "‹", re.sub(r"-[ -] *>", "→", text))
        return re.sub(r"\{(?=\\|/?[biu]\})", "｛", text)

    def _unescape(self, text: str) -> str:
        return text


class WebVttFile(_Subtitles):
    def _update_header(self, lines: list[str]) -> None:
        if self._target and any(cue.changed for cue in self._cues):
            for index, line in enumerate(takewhile(str.strip, lines[: self._cues[0].first_line])):
                lines[index] = re.sub(r"(?<=^Language:) *[\w-]+", f" {self._target}", line)

    def _find_cues(self, document: Document, lines: list[str]) -> list[_Cue]:
        if not lines or not re.match(r"WEBVTT(?:[ \t]|\Z)", lines[0]):
            raise document.error("does not begin with WEBVTT, so it is not a WebVTT file", 1)
        cues = []
        for index, line in enumerate(lines):
            if "-->" in line:
                timing = _TIMING.match(line)
                if not timing:
                    raise document.error("the time line is not like 00:01.000 --> 00:02.000; correct it", index + 1)
                end = index + 1
                while end < len(lines) and lines[end] and "-->" not in lines[end]:
                    end += 1
                cues.append(_cue(index, end, timing))
        return cues

    def _escape(self, text: str) -> str:
        return html.escape(text, quote=False)

    def _unescape(self, text: str) -> str:
        return html.unescape(text)


def _cue(timing_line: int, end_line: int, timing: re.Match[str]) -> _Cue:
    def seconds(hours: str | None, minutes: str, whole: str, fraction: str) -> float:
        return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{whole}.{fraction}")

    return _Cue(timing_line + 1, end_line, seconds(*timing.groups()[:4]), seconds(*timing.groups()[4:]))


def _by_speaker(text: str) -> list[list[str]]:
    turns: list[list[str]] = []
    for line in filter(None, map(str.strip, text.split("\n"))):
        if not turns or _NEW_SPEAKER.match(line):
            turns.append([])
        turns[-1].append(line)
    return turns


def _continues(sentence: _Sentence, cue: _Cue, part: list[Inline]) -> bool:
    last_cue, last_part = sentence.parts[-1]
    before, after = plain_text(last_part), plain_text(part)
    if len(sentence.parts) >= MAX_CUES_IN_SENTENCE or after.startswith(("[", "(")):
        return False
    pause = cue.start - last_cue.end
    if after.lstrip(".… ")[:1].islower():
        return pause <= _MAX_PAUSE and (before.endswith(("...", "…")) or not _SENTENCE_END.search(before))
    return pause <= _MAX_PAUSE_BEFORE_CAPITAL and not _SENTENCE_END.search(before)


def _joined(parts: list[list[Inline]]) -> list[Inline]:
    content: list[Inline] = []
    for part in parts:
        ending = plain_text(content[-1:])[-1:]
        content += [" " if ending and not unspaced(ending) else "", *part]
    return merged(content)
