"""Count the casings of words that do not start a sentence."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from itertools import islice

import numpy as np

from mtkit.errors import DataError, UsageError
from mtkit.streams import Report, Sink, Source
from mtkit.streams.files import FilePath, check_outputs
from mtkit.text.casing.model import CasingModel
from mtkit.text.casing.spacing import normalize_spaces, protect_tags
from mtkit.text.casing.words import MOSES_ROLES, TRANSPARENT, VARIANTS, RawWord, has_tag, token_role
from mtkit.text.tokens import moses_data
from mtkit.text.tokens.rewriting import as_text, check_sides, side_text


class CasingCounter:
    """Call `add` with lines, and then `model`. With `moses`, all lines are treated as tokenised."""

    def __init__(self, moses: bool = False) -> None:
        from mtkit.text.casing.sentences import SentenceStarts  # loads Numba

        self.moses = moses
        self._cased = set(moses_data.characters("Lowercase_Letter") + moses_data.characters("Uppercase_Letter"))
        self._sentences = SentenceStarts(self._role, self._fill, tokens_only=moses, ends_alternate=moses)
        self._forms = {"": 0}  # form 0 collects everything that is not counted
        self._form_of = np.zeros(0, np.int32)  # the form id for each variant of each word type
        self._counts = np.zeros(1, np.int64)
        self._order: list[int] = []  # forms in order of first occurrence, to break ties

    def add(self, text: str) -> None:
        """Count lines that each end in LF."""
        text = normalize_spaces(text)
        numbers, _ = self._sentences.read(text if self.moses else protect_tags(text))
        forms = self._form_of.take(numbers)
        self._order += dict.fromkeys(forms[self._counts.take(forms) == 0].tolist())
        np.add.at(self._counts, forms, 1)

    def model(self) -> CasingModel:
        forms, counts = list(self._forms), self._counts.tolist()
        return CasingModel({forms[form]: counts[form] for form in self._order if form})

    def _fill(self, first: int, words: list[str], raw: list[RawWord | None]) -> None:
        from mtkit.text.word_table import grown

        as_token = list(map(self._form_id, words))
        self._form_of = grown(self._form_of, first + VARIANTS * len(words))
        variants = self._form_of[first : first + VARIANTS * len(words)].reshape(-1, VARIANTS)
        variants[:, 0] = as_token
        variants[:, 2] = [self._form_id(word.core) if word else form for word, form in zip(raw, as_token, strict=True)]
        self._counts = grown(self._counts, len(self._forms))

    def _form_id(self, form: str) -> int:
        if self._cased.isdisjoint(form) or form in MOSES_ROLES or has_tag(form):
            return 0
        return self._forms.setdefault(form, len(self._forms))

    def _role(self, word: str) -> int:
        return TRANSPARENT if has_tag(word) else token_role(word, self.moses)


def learn_casing(lines: Iterable[str], moses: bool = False) -> CasingModel:
    counter = CasingCounter(moses)
    lines = iter(lines)
    while batch := list(islice(lines, 10_000)):
        counter.add(as_text(batch))
    return counter.model()


def train_truecasers(
    source: Source,
    paths: Sequence[FilePath],
    moses: bool = False,
    progress: Callable[[Report], None] | None = None,
) -> Report:
    """Learn a model from each side of `source`, and write them to `paths`."""
    if len(paths) > 2:
        raise UsageError(f"got {len(paths)} models to write; give -o once for text, or twice for pairs")
    check_outputs(paths, source.files)
    counters = [CasingCounter(moses) for _ in paths]
    report = Report(settings={"moses": moses, "input": list(source.files)})
    for block in source.blocks():
        check_sides(len(paths), block.columns, "model")
        for side, counter in enumerate(counters):
            counter.add(side_text(block, side))
        report.read += len(block)
        if progress:
            progress(report)
    if not report.read:
        raise DataError(f"{source.name} is empty, so there is no casing to learn; check the input")
    with ExitStack() as stack:
        for path, counter in zip(paths, counters, strict=True):
            model = counter.model()
            stack.enter_context(Sink(path)).write(model.as_text().encode())
            report.notes.append(f"{path}: {len(model.counts):,} cased forms")
    report.written = report.read
    return report
