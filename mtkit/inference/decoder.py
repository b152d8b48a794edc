"""Text to text through one runtime. A text that is too long for the model is split, and its translations joined."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mtkit.errors import DataError
from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import Feature, OnProgress, Output, Runtime
from mtkit.models.tokenizer import SOURCE, TARGET, Tokenizer, prompt_template
from mtkit.text.copied_case import with_source_case

_BLANK = re.compile(r"[\s\u200b\ufeff]*")
_LINE_BREAKS = re.compile(r"[\t-\r\x1c-\x1f\x85\u2028\u2029]")


def one_line(text: str) -> str:
    """The text with spaces for its tabs and line breaks. A model with byte pieces can write these too."""
    return _LINE_BREAKS.sub(" ", text)


@dataclass(frozen=True)
class Hypothesis:
    text: str
    score: float  # log-probability in nats, after the length penalty
    notes: tuple[str, ...] = ()  # what happened to the line, such as "empty", "split" or "unfinished"
    log_probability: float = 0.0
    length: int = 0  # in subwords

    @classmethod
    def joined(
        cls, text: str, parts: Sequence["Hypothesis"], length_penalty: float, notes: Sequence[str] = ()
    ) -> "Hypothesis":
        """The translations of the parts of a text, scored as one."""
        log_probability, length = sum(part.log_probability for part in parts), sum(part.length for part in parts)
        notes = [*notes, *(note for part in parts for note in part.notes if note != "empty")]
        score = log_probability / max(length, 1) ** length_penalty
        return cls(text, score, tuple(dict.fromkeys(notes)), log_probability, length)


@dataclass
class Part:
    """A text, or a part of one, on its way through the model."""

    text: str
    pieces: list[str]
    outputs: Sequence[Output] = ()
    translations: Sequence[str] = ()


@dataclass(frozen=True)
class Decoder:
    runtime: Runtime
    tokenizer: Tokenizer
    max_source_length: int  # in pieces
    max_output_length: int
    typography: Callable[[str], str] = str  # restores the no-break spaces of the training targets
    lowercase: bool = False  # does the tokenizer lowercase the source?

    def decode(
        self,
        texts: Sequence[str],
        options: SearchOptions,
        on_progress: OnProgress | None = None,
        *,
        in_parts: bool = False,
    ) -> list[list[Hypothesis]]:
        """For each text, its hypotheses, the best first. With `in_parts`, each is split even if it fits."""
        options = replace(options, max_length=min(options.max_length, self.max_output_length))
        rows = [self._fit(part, in_parts) for part in self._encode([text.strip() for text in texts])]
        attempt = 0
        while waiting := [part for row in rows for part in row if not part.outputs]:
            self._generate(waiting, options.reseeded(attempt), None if attempt else on_progress)
            rows = [[smaller for part in row for smaller in self._fit(part)] for row in rows]
            attempt += 1
        return [self._hypotheses(row, options) for row in rows]

    def length_penalty(self, options: SearchOptions) -> float:
        return options.length_penalty if Feature.LENGTH_PENALTY in self.runtime.features else 0

    def gives_probabilities(self, options: SearchOptions) -> bool:
        """Are the scores of its hypotheses log-probabilities?"""
        return Feature.SCORING in self.runtime.features

    def _encode(self, texts: Sequence[str]) -> list[Part]:
        return [Part(*pair) for pair in zip(texts, self.tokenizer.pieces(texts, SOURCE), strict=True)]

    def _fit(self, part: Part, in_parts: bool = False) -> list[Part]:
        """The part itself, or smaller ones if it is too long, or none if it is empty."""
        if not part.pieces or _BLANK.fullmatch(part.text):
            return []
        if not (in_parts or self._too_long(part)) or len(part.text) == 1:
            return [part]
        from mtkit.inference.splitting import split

        texts = split(part.text, 2 * (len(part.pieces) // self.max_source_length))
        return [smaller for piece in self._encode(texts) for smaller in self._fit(piece)]

    def _too_long(self, part: Part) -> bool:
        # If the output of a short source never ends, the model is looping, and splitting does not help.
        overflowed = bool(part.outputs) and not part.outputs[0].finished
        return len(part.pieces) > (self.max_output_length // 4 if overflowed else self.max_source_length)

    def _generate(self, parts: list[Part], options: SearchOptions, on_progress: OnProgress | None) -> None:
        prompts = list(map(prompt_template(self.tokenizer).prompt, (part.pieces for part in parts)))
        if options.sample:
            found = self.runtime.generate(prompts, options, on_progress)
        else:  # real text repeats itself, as in headings, subtitles and menus
            distinct = list(dict.fromkeys(prompts))
            by_prompt = dict(zip(distinct, self.runtime.generate(distinct, options, on_progress), strict=True))
            found = [by_prompt[prompt] for prompt in prompts]
        if not all(found):
            raise DataError("the model's scores are not numbers, so its weights are damaged; copy or make it again")
        if options.max_length_ratio:  # the runtime has applied only the limit of each batch's longest source
            limits = [options.max_length_for(len(part.pieces)) for part in parts]
            found = [[_cut(one, limit) for one in outputs] for outputs, limit in zip(found, limits, strict=True)]
        texts = iter(self.tokenizer.decode([output.pieces for outputs in found for output in outputs], TARGET))
        for part, outputs in zip(parts, found, strict=True):
            part.outputs = outputs
            part.translations = [self.typography(one_line(next(texts)).strip()) for _ in outputs]
            if self.lowercase:
                part.translations = [with_source_case(part.text, text) for text in part.translations]

    def _hypotheses(self, parts: list[Part], options: SearchOptions) -> list[Hypothesis]:
        if not parts:
            return [Hypothesis("", 0.0, ("empty",))] * options.nbest
        penalty = self.length_penalty(options)
        ranks = range(min(len(part.outputs) for part in parts))
        return sorted((_joined(parts, rank, penalty) for rank in ranks), key=lambda hypothesis: -hypothesis.score)


def _cut(output: Output, limit: int) -> Output:
    return output if len(output.pieces) <= limit else output._replace(pieces=output.pieces[:limit], finished=False)


def _hypothesis(part: Part, rank: int, length_penalty: float) -> Hypothesis:
    output = part.outputs[rank]
    score = output.log_probability / output.length**length_penalty
    notes = output.notes if output.finished else (*output.notes, "unfinished")
    return Hypothesis(part.translations[rank], score, notes, output.log_probability, output.length)


def _joined(parts: list[Part], rank: int, length_penalty: float) -> Hypothesis:
    """Every part's output of this rank, joined and scored as one."""
    hypotheses = [_hypothesis(part, rank, length_penalty) for part in parts]
    if len(parts) == 1:
        return hypotheses[0]
    from mtkit.text.wrapping import join

    return Hypothesis.joined(join(one.text for one in hypotheses), hypotheses, length_penalty, ["split"])
