"""Learning a SentencePiece model. The library gets word counts, which are much smaller than the text."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
import sentencepiece

from mtkit.errors import DataError, JobError, UsageError
from mtkit.streams import Block, Report
from mtkit.text.points import code_points
from mtkit.text.subwords.counting import NO_TEXT, Sample, WordCounter, sides_text
from mtkit.text.subwords.spm import MARK, SentencePieces
from mtkit.text.subwords.symbols import SPECIALS, is_forbidden, line_ends

SAMPLE_MEGABYTES = {"bpe": 100, "unigram": 32}  # the library needs some 15 times a unigram sample in memory
_BREAK = "<unk>"  # the library lets no piece cross the name of a special piece
_SKIPPED = "▅"  # the library skips any text that holds this
_THREADS = 8  # fixed, because unigram scores depend on how the sums are divided
_MAX_WORD_LENGTH = 1000  # characters; longer ones are split
_WORDS_AT_A_TIME = 1 << 15  # so that the temporary arrays stay in the processor's cache


@dataclass(frozen=True)
class SpmTrainer:
    vocab_size: int = 8000
    kind: Literal["bpe", "unigram"] = "bpe"
    symbols: Sequence[str] = ()  # always one piece each
    coverage: float = 0.9999  # of the text, by the characters that get pieces
    nfkc: bool = False
    sample: float | None = None  # megabytes
    seed: int = 1

    def __post_init__(self) -> None:
        for symbol in self.symbols:
            if not symbol or symbol in SPECIALS or any(is_forbidden(c) or c == MARK for c in symbol):
                raise UsageError(
                    f"cannot reserve {symbol!r}: a symbol has no white space or {MARK}, "
                    f"and {', '.join(SPECIALS)} are there already"
                )
        if self._room < 2:
            minimum = self.vocab_size - self._room + 2
            raise UsageError(f"a vocabulary of {self.vocab_size} has no room for text; ask for {minimum} or more")
        if not 0 < self.coverage <= 1 or (self.sample is not None and not self.sample > 0):
            raise UsageError("the coverage must be above 0 and at most 1, and the sample above 0")

    @property
    def _room(self) -> int:
        return self.vocab_size - len(SPECIALS) - len(set(self.symbols)) - len({MARK, "<"})

    def learn(self, blocks: Iterable[Block]) -> tuple[SentencePieces, Report]:
        """A joint model of both sides, and a report on the records and characters that it was learnt from."""
        limit = (self.sample or SAMPLE_MEGABYTES[self.kind]) * 2**20
        words, counts, report = _sampled_words(blocks, int(min(limit, 2**62)), self.seed)
        report.settings = asdict(self)
        text = self._normalised(words)
        del words
        letters, rare, forbidden = _letters(text, counts, self.coverage)
        if not letters:
            raise DataError(NO_TEXT)
        # Byte fallback covers any character, but in a tiny vocabulary it would leave no room for the text's own.
        byte_pieces = self._room - 256 >= min(len(letters), 256)
        room = self._room - 256 if byte_pieces else self._room
        max_letters = room * 9 // 10  # the rest is for longer pieces
        rare = letters[max_letters:] + rare
        letters = letters[:max_letters]
        text = re.sub(f"[\t{re.escape(rare + forbidden)}]", "\t", text)
        model = self._train(_rows(text, counts, self.kind == "unigram"), byte_pieces)
        size = len(model.vocabulary)
        report.details = {"vocab_size": size, "characters": len(letters), "rare_characters": len(rare)}
        short = f", the most that this text allows; {self.vocab_size:,} were asked for"
        report.notes.append(f"learnt {size:,} pieces{short if size < self.vocab_size else ''}")
        if rare:
            outcome = "are encoded as bytes" if byte_pieces else "have no id"
            report.notes.append(f"{len(rare):,} rare characters got no piece and {outcome}")
        return model, report

    def _normalised(self, words: list[str]) -> str:
        """The words, one a line, with a tab for each reserved symbol."""
        if self.nfkc:
            words = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc").normalize(words)
        text = "\n".join([*words, ""])
        for symbol in sorted(self.symbols, key=len, reverse=True):
            text = text.replace(symbol, "\t")
        return text

    def _train(self, rows: Iterable[str], byte_pieces: bool) -> SentencePieces:
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(rows),
                input_format="tsv",
                max_sentence_length=16 * _MAX_WORD_LENGTH,
                model_writer=model,
                model_type=self.kind,
                vocab_size=self.vocab_size,
                hard_vocab_limit=False,
                byte_fallback=byte_pieces,
                character_coverage=1.0,
                required_chars="" if byte_pieces else "<",  # or unknown text could look like a special piece
                user_defined_symbols=list(dict.fromkeys(self.symbols)),
                normalization_rule_name="nmt_nfkc" if self.nfkc else "identity",
                remove_extra_whitespaces=self.nfkc,
                pad_id=SPECIALS.index("<pad>"),
                num_threads=_THREADS,
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            reason = str(error).rpartition("] ")[2].strip()
            raise JobError(f"SentencePiece could not learn from this text: {reason}") from None
        return SentencePieces(model.getvalue())


def _sampled_words(blocks: Iterable[Block], limit: int, seed: int) -> tuple[list[str], list[int], Report]:
    sample = Sample(map(sides_text, blocks), limit, seed)
    counter = WordCounter(sum(map(len, sample)))
    for text in sample:
        counter.add(text)
    left_out = Counter({"not-sampled": sample.read - len(sample)})
    return *counter.words_and_counts(), Report(sample.read, len(sample), +left_out)


def _letters(text: str, counts: list[int], coverage: float) -> tuple[str, str, str]:
    """The characters that get a piece, most frequent first; those that are too rare; those that no piece may hold."""
    points = code_points(text)
    bounds, weights = np.append(0, line_ends(points) + 1), np.array(counts, float)
    totals = np.zeros(points.max(initial=0) + 1)
    for start in range(0, len(counts), _WORDS_AT_A_TIME):
        edges = bounds[start : start + _WORDS_AT_A_TIME + 1]
        repeated = np.repeat(weights[start : start + _WORDS_AT_A_TIME], np.diff(edges))
        totals += np.bincount(points[edges[0] : edges[-1]], repeated, minlength=len(totals))
    seen = np.flatnonzero(totals)
    ranked = [chr(point) for point in seen[np.argsort(-totals[seen], kind="stable")] if chr(point) not in " \n"]
    forbidden = "".join(c for c in ranked if is_forbidden(c) or c in (MARK, _SKIPPED))
    allowed = "".join(c for c in ranked if c not in forbidden)
    covered = totals[code_points(allowed)].cumsum()
    enough = np.searchsorted(covered, coverage * covered.max(initial=0)) + 1
    return allowed[:enough], allowed[enough:], forbidden


def _rows(text: str, counts: list[int], doubled: bool) -> Iterable[str]:
    """Lines of text and a count. Unigram training considers a string only if different things follow it, so
    without a `doubled` line most whole words could never become pieces.
    """
    for word, count in zip(text.split("\n"), counts, strict=False):
        if 0 < len(word) <= _MAX_WORD_LENGTH and "\t" not in word and not (doubled and count >= 2):
            yield f"{word}\t{count}"  # most rows, without the loop below
            continue
        for start in range(0, len(word), _MAX_WORD_LENGTH):
            part = word[start : start + _MAX_WORD_LENGTH].replace("\t", _BREAK)
            alone = count - 2 if doubled and count >= 2 else count
            if alone < count:
                yield f"{part} {part}\t1"
            if alone:
                yield f"{part}\t{alone}"
