"""The stages in their order, for one model in one direction."""

from collections.abc import Iterator, Sequence

from mtkit.inference.decoder import Decoder, Hypothesis
from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import OnProgress
from mtkit.inference.stages import casing, retrying, segmenting
from mtkit.inference.stages.joining import Line, join
from mtkit.inference.stages.marking import Marked, mark
from mtkit.inference.stages.masking import Sentence
from mtkit.inference.stages.normalising import Alphabet, normalize_characters, normalize_spaces
from mtkit.inference.stages.restoring import restore
from mtkit.properties import cached_property
from mtkit.text.spans import SpanFinder


class Pipeline:
    def __init__(self, decoder: Decoder, languages: Sequence[str], pretrained: bool) -> None:
        self._decoder, self._pretrained = decoder, pretrained
        self._source, self._target = languages or ("", "")

    def translate(
        self, texts: Sequence[str], options: SearchOptions, on_progress: OnProgress | None = None
    ) -> list[list[Hypothesis]]:
        """For each line, its hypotheses, the best first."""
        if not options.split and not options.protect:
            return self._decoder.decode(texts, options, on_progress)
        finder = SpanFinder(options.patterns)
        return self._translate_lines([self._prepare(text, finder, options) for text in texts], options, on_progress)

    def _translate_lines(
        self, lines: Sequence[Line], options: SearchOptions, on_progress: OnProgress | None
    ) -> list[list[Hypothesis]]:
        decoder = self._decoder
        # Each sentence is translated on its own from here, so one whose translation is known can be left out.
        sentences = [sentence for line in lines for sentence in line.sentences]
        if options.protect:
            found = restore(decoder, self._generate(sentences, options, on_progress), self._target)
        else:
            found = decoder.decode([one.prefix + one.marked.text for one in sentences], options, on_progress)
        remaining, penalty = iter(found), decoder.length_penalty(options)
        return [join(line, [next(remaining) for _ in line.sentences], options.nbest, penalty) for line in lines]

    def _generate(
        self, sentences: Sequence[Sentence], options: SearchOptions, on_progress: OnProgress | None
    ) -> list[retrying.Translation]:
        return retrying.translate(self._decoder, sentences, options, on_progress)

    @cached_property
    def _alphabet(self) -> Alphabet:
        return Alphabet(self._decoder.tokenizer.vocabulary, self._source, self._pretrained, self._decoder.lowercase)

    @cached_property
    def _case_folder(self) -> casing.CaseFolder:
        return casing.CaseFolder(self._decoder.tokenizer, self._source, self._pretrained)

    def _prepare(self, text: str, finder: SpanFinder, options: SearchOptions) -> Line:
        prefix = self._model_tag(text)
        text = text.removeprefix(prefix)
        spans = finder.find(text) if options.protect else []
        if not spans and self._is_plain(text):
            return Line([Sentence(Marked(text), prefix)], ["", ""])
        if not text.replace("\u200b", "").replace("\ufeff", "").strip():
            return Line(copied=[text], notes=("empty",))
        in_markup = any(span.kind in ("tag", "entity") for span in spans)
        line, copied = Line(copied=[]), list[str]()
        for part in self._parts(mark(text, spans), options, line):
            before, words, after = segmenting.trimmed(part, self._source)
            if not words.text or (options.protect and not words.has_letters()):
                copied.append(part.restored())
                continue
            line.copied.append("".join([*copied, before.restored()]))
            line.sentences.append(
                self._sentence(words, prefix, in_markup) if options.protect else Sentence(words, prefix)
            )
            copied = [after.restored()]
        line.copied.append("".join(copied) if line.sentences else text)
        return line

    def _model_tag(self, text: str) -> str:
        """The tag that starts the line, such as "<bt> ". It is meant for the model, and goes before each sentence."""
        if self._pretrained or not text.startswith("<"):
            return ""
        from mtkit.text.preprocessor import TAGS

        return next((f"{tag} " for tag in TAGS if text.startswith(f"{tag} ")), "")

    def _is_plain(self, text: str) -> bool:
        """Whether the line is one sentence that no stage before the model would change."""
        return (
            text[:1].isalpha()
            and text[1:2] != ")"  # an item of a list
            and text[-1] != " "
            and self._alphabet.plain.issuperset(text)
            and "  " not in text
            and casing.has_ordinary_case(text)
            and not segmenting.may_have_sentences(text, self._source)
            and (text.isascii() or normalize_characters(text) == text)
        )

    def _parts(self, marked: Marked, options: SearchOptions, line: Line) -> Iterator[Marked]:
        for block in segmenting.blocks(marked):
            if options.protect and block.has_letters():
                block = block.with_text(normalize_characters(block.text))
            for sentence in segmenting.sentences(block, self._source) if options.split else [block]:
                if not options.protect:
                    yield sentence
                    continue
                parts = list(segmenting.shortened(sentence))
                if len(parts) > 1:
                    line.notes = ("split",)
                yield from (self._alphabet.protect_unknown(part, ignore_case=True) for part in parts)

    def _sentence(self, words: Marked, prefix: str, in_markup: bool) -> Sentence:
        text = normalize_spaces(words.text)
        folded = text if casing.has_ordinary_case(text) else self._case_folder.fold(text)
        marked = self._alphabet.protect_unknown(words.with_text(self._alphabet.with_known_forms(folded)))
        return Sentence(marked, prefix, uppercase=folded != text and casing.is_uppercase(text), in_markup=in_markup)
