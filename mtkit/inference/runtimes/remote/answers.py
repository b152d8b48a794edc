"""Find the translation in a language model's answer, or say why there is none.

Every rule compares the answer with its source, as a translation may itself have quotes, a label or an apology.
"""

import re
from typing import NamedTuple

from mtkit.inference.runtimes.remote import refusals
from mtkit.inference.runtimes.remote.journal import Answer
from mtkit.inference.runtimes.remote.prompts import Segment, language_name
from mtkit.text.degenerate import is_cut_short

# What can be wrong with an answer. These are also the notes of an output.
CHATTER_REMOVED, CHATTER, ECHOED = "chatter_removed", "chatter", "echoed"
REFUSED, TRUNCATED, EMPTY = "refused", "truncated", "empty_answer"
PROBLEMS = (CHATTER_REMOVED, CHATTER, ECHOED, REFUSED, TRUNCATED, EMPTY)
ASKED_AGAIN, NO_TRANSLATION = "asked_again", "no_translation"

MAX_CHATTER = 4000  # characters; a longer answer is not searched for a translation
MAX_LENGTH_RATIO = 2.2  # of a translation to its source, by `_length`
EXTRA_LENGTH = 30
MIN_WRAPPED_RATIO = 0.75  # lines that are all shorter may be parts of one translation
MAX_WRAPPED_RATIO = 1.6
MIN_ECHO_WORDS = 3  # in lower case; fewer may be a name or a loan word
MIN_ECHO_CHARACTERS = 10  # in a script without case

_COMPLETE = ("stop", "eos", "eos_token", "end", "end_turn", "stop_sequence")  # finish reasons
_THINK_START = re.compile(r"\s*<(think|thinking|thought|reasoning)>", re.IGNORECASE)
_THINK_END = re.compile(r"</(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_FENCE = re.compile(r"```(?:[\w-]*[ \t]*\n)?(.*?)```", re.DOTALL)
_WRAPPERS = [*map(tuple, ['""', "“”", "«»", "„“", "''", "‘’", "「」", "``"]), ("**", "**")]
_QUOTES = '"“”«»„「」『』'
# The second is looser, for a source: French "traduit" often means only "shows".
_TRANSLATION = re.compile(
    r"translat|tradu(?:ction|cción|ção|zione)|übersetzung|vertaling|tłumaczenie|перевод\b|翻[译譯訳]|译文|번역",
    re.IGNORECASE,
)
_TRANSLATING = re.compile(
    r"translat|tradu[cçiz]|übersetz|vertal|tłumacz|překl|översätt|overs[æe]t|käänn|перев[еоi]д|перекл|翻[译譯訳]|译文|번역",
    re.IGNORECASE,
)
_ASSENT = re.compile(r"(?:sure|certainly|of course|absolutely)(?: thing)?[!,.] *", re.IGNORECASE)
_REMARK = re.compile(
    r"[(\[*_ ]*(?:(?:translator['’]s )?notes?|n\.?b\.?|explanation|remarque|nota|hinweis|anmerkung|literally"
    r"|alternative(?:ly|s)?)\W{0,3}[:,]|(?:please )?(?:note that|let me know|feel free)|(?:i )?hope (?:this|that) helps"
    r"|would you like|is there anything else|(?:this|the) translation\b|i(?: have|['’]ve)? (?:kept|translated)",
    re.IGNORECASE,
)
_LABELLED = re.compile(r"(?P<label>[^:：]{1,100})(?::(?:\*\*)?\s|：)\s*(?P<text>.*)")
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1b\x7f]")
_ARROW = re.compile(r"[\"”]? *(?:->|=>|→|=|—|–| -) +(?=\S)")
_SENTENCE_END = re.compile(r"[.!?。！？]+")
_STAND_ALONE_ASIDE = re.compile(r"\(.*\)\.?|[-*_=]{3,}")


class Reading(NamedTuple):
    text: str = ""  # the translation, as far as there is one
    problem: str | None = None
    suspicion: str | None = None  # the problem that it has, unless it is a translation of a text that says the same


def read(segment: Segment, answer: Answer) -> Reading:
    source, whole, reason = segment.text, answer.text.strip(), answer.finish_reason.lower()
    if reason in ("content_filter", "refusal"):
        return Reading(problem=REFUSED)
    if reason not in _COMPLETE or (ended_while_reasoning(answer) and not _THINK_START.match(source)):
        return Reading(problem=TRUNCATED)
    visible = whole if _THINK_END.search(source) else _THINK_END.split(whole)[-1].strip()
    if _length(visible) > MAX_LENGTH_RATIO * _length(source) + MAX_CHATTER:
        return Reading(problem=CHATTER)
    if not any(map(str.isalnum, visible)):
        return Reading(problem=EMPTY)
    text = _without_chatter(segment, visible)
    problem = None if text == whole else CHATTER_REMOVED
    if text and _is_same(text, source):
        return Reading(text, ECHOED if _needs_translation(segment) else problem)
    if _refuses_in_another_language(segment, visible):
        return Reading(problem=REFUSED)
    may_refuse = _may_refuse(segment, visible) or _may_refuse(segment, text)
    if not text or _is_chatter(segment, text):
        return Reading(problem=REFUSED if may_refuse else CHATTER)
    if may_refuse:
        return Reading(text, problem, suspicion=REFUSED)
    return Reading(text, problem, suspicion=CHATTER if _speaks_of_translating(segment, text) else None)


def ended_while_reasoning(answer: Answer) -> bool:
    """Some servers send a model's reasoning within the text, and others leave it out."""
    if _THINK_START.match(answer.text):
        return not _THINK_END.search(answer.text)
    return answer.finish_reason == "length" and not answer.text.strip()


def is_too_long(source: str, text: str) -> bool:
    return _length(text) > MAX_LENGTH_RATIO * _length(source) + EXTRA_LENGTH


def _may_refuse(segment: Segment, text: str) -> bool:
    parts = refusals.parts_of_refusal(text, _code(segment.target))
    return bool(parts) and not refusals.source_says(segment.text, _code(segment.source), parts)


def _refuses_in_another_language(segment: Segment, text: str) -> bool:
    """In English, or in the language of the source. A source in another language may quote English, though."""
    source, target = _code(segment.source), _code(segment.target)
    if refusals.parts_of_refusal(text, target):
        return False
    is_quoted = source != "en" and refusals.parts_of_refusal(segment.text, "en")
    languages = {source} if is_quoted else {source, "en"}
    return any(refusals.parts_of_refusal(text, language) for language in languages)


def _speaks_of_translating(segment: Segment, text: str) -> bool:
    return bool(_TRANSLATION.search(text)) and not _TRANSLATING.search(segment.text)


def _without_chatter(segment: Segment, answer: str) -> str:
    """One line, or nothing if it is not clear which part of the answer is the translation."""
    source = segment.text
    if "```" not in source and (fenced := _FENCE.findall(answer)):
        answer = "\n".join(fenced)
    lines = [line.strip() for line in answer.splitlines() if line.strip()]
    lines = _translation_lines(segment, lines) if len(lines) > 1 else [_bare(segment, line) for line in lines]
    if len(lines) < 2:
        return "".join(lines)
    joined, length = " ".join(lines), _length(source)
    is_wrapped = max(map(_length, lines)) < MIN_WRAPPED_RATIO * length and _length(joined) <= MAX_WRAPPED_RATIO * length
    return joined if is_wrapped else ""


def _translation_lines(segment: Segment, lines: list[str]) -> list[str]:
    """Without the preamble, the echo of the source, and everything from the first remark on."""
    kept: list[str] = []
    for index, line in enumerate(lines):
        if kept and (_REMARK.match(line) or _STAND_ALONE_ASIDE.fullmatch(line)):
            break
        bare = _bare(segment, line)
        is_last = index == len(lines) - 1
        introduces = line.rstrip("*_ ").endswith((":", "：")) and not is_last
        is_preamble = (introduces and not _colons(segment.text)) or (bare == line and _is_heading(segment, line))
        if bare and not is_preamble and not _ASSENT.fullmatch(line):
            kept.append(bare)
    if _needs_translation(segment):
        kept = [line for line in kept if not _is_same(line, segment.text)] or kept
    return list(dict.fromkeys(kept))


def _bare(segment: Segment, line: str) -> str:
    """The line without a label, an echo of the source, a remark at its end, and quotes around it."""
    source = segment.text
    if _code(segment.target) != "en" and not _ASSENT.match(source) and (assent := _ASSENT.match(line)):
        line = line[assent.end() :]
    for _ in range(_colons(line) - _colons(source)):
        labelled = _LABELLED.fullmatch(line)
        if not labelled or is_cut_short(source, text := labelled["text"]):
            break
        # As in: The sentence in French: "..."
        introduces_quotation = _unwrapped(source, text) != text and re.search(_languages(segment), labelled["label"])
        if not (introduces_quotation or _is_label(segment, labelled["label"])):
            break
        line = text
    before, echo, after = line.partition(source)
    if echo and before in ("", '"', "“") and (arrow := _ARROW.match(after)):
        line = after[arrow.end() :]
    return _unwrapped(source, _without_remark(source, line))


def _without_remark(source: str, line: str) -> str:
    """A remark is a sentence or a bracket that the source does not have."""
    starts = [match.start() for match in re.finditer(r"[(\[]", line)][source.count("(") + source.count("[") :]
    own_sentences = max(1, len(_SENTENCE_END.findall(source.rstrip(".!?。！？"))) + 1)
    ends = list(re.finditer(r"[.!?。！？]+[\"”»]? *", line))[own_sentences - 1 :]
    for start in sorted([*starts, *(end.end() for end in ends)]):
        if start and _REMARK.match(line, start) and _length(line[:start]) >= MIN_WRAPPED_RATIO * _length(source):
            return line[:start].rstrip()
    return line


def _unwrapped(source: str, line: str) -> str:
    if line.startswith('"') and line.count('"') == 1 and not any(mark in source for mark in _QUOTES):
        return line[1:]
    for opening, closing in _WRAPPERS:
        marks = "*`" if opening in ("**", "`") else _QUOTES + "'‘’‚‹›"
        inner = line[len(opening) : -len(closing)]
        is_wrapped = line.startswith(opening) and line.endswith(closing) and len(line) > 2 * len(opening)
        if is_wrapped and source[:1] not in marks and source.rstrip(".!?。")[-1:] not in marks:
            # In `"Yes", he said, "go"`, the outer marks are no pair.
            if closing in inner and opening not in "'‘" and not any(mark in source for mark in _QUOTES):
                continue
            return _unwrapped(source, inner.strip())
    return line


def _is_heading(segment: Segment, line: str) -> bool:
    """A line such as "Sure, I can translate that!", or a label alone. A translation of the word "French" is none."""
    return _is_label(segment, line) and not _is_label(segment, segment.text)


def _is_label(segment: Segment, label: str) -> bool:
    """Such as "Translation" and "Here is the text in French"."""
    if _speaks_of_translating(segment, label):
        return True
    language = _languages(segment)
    pattern = (
        rf"(?:in |en |auf )?(?:{language})(?: text| version| translation)?|answer|output|source|original|translation"
        rf"|(?:sure\W+)?here(?:['’]s| is| you go| it is)(?:.*(?:{language}|translat\w+|text))?"
    )
    return bool(re.fullmatch(pattern, label.strip("*#_:：!. "), re.IGNORECASE))


def _languages(segment: Segment) -> str:
    """A regular expression for the names of the two languages, in English and in themselves."""
    codes = [_code(tag) for tag in (segment.source, segment.target) if tag]
    return "|".join(re.escape(language_name(code, in_language)) for code in codes for in_language in ("en", code))


def _is_chatter(segment: Segment, text: str) -> bool:
    source = segment.text
    if is_too_long(source, text) or any(character not in source for character in _CONTROL.findall(text)):
        return True
    return _needs_translation(segment) and source.rstrip(".!?") in text  # as in: "..." means "..."


def _needs_translation(segment: Segment) -> bool:
    """Whether the source cannot be its own translation."""
    if _code(segment.source) == _code(segment.target):
        return False
    words = [word.strip(".,;:!?") for word in segment.text.split()]
    uncased = sum(letter.isalpha() and letter.lower() == letter.upper() for letter in segment.text)
    return sum(word.isalpha() and word.islower() for word in words) >= MIN_ECHO_WORDS or uncased >= MIN_ECHO_CHARACTERS


def _is_same(text: str, source: str) -> bool:
    """But for punctuation."""
    return re.findall(r"\w+", text) == re.findall(r"\w+", source)


def _code(tag: str) -> str:
    return tag.partition("-")[0]


def _colons(text: str) -> int:
    return text.count(":") + text.count("：")


def _length(text: str) -> int:
    """In letters. A Chinese, Japanese or Korean character counts as three."""
    return len(text) + 2 * len(re.findall("[\u1200-\u137f\u2e80-\ud7ff]", text))
