"""Train word2vec or fastText vectors with gensim, at sizes that suit the corpus."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from mtkit.errors import DataError, UsageError, require
from mtkit.lexicon.vectors import Vectors
from mtkit.streams import Source
from mtkit.streams.files import FilePath, atomic, errors_named

Sentences = Iterable[Sequence[str]]  # read once to count and once for each epoch, so not a generator

SMALL_CORPUS_TOKENS = 2_000_000
_MAX_SENTENCE_LENGTH = 10_000  # gensim silently cuts a sentence here
_MAX_TYPES = 5_000_000  # the maximum number of word types counted; rarer ones are pruned


@dataclass(frozen=True)
class VectorTrainer:
    """Skip-gram with negative sampling. A setting that is None is chosen from the number of tokens."""

    kind: Literal["word2vec", "fasttext"] = "word2vec"
    dimensions: int | None = None
    window: int | None = None
    epochs: int | None = None
    min_count: int | None = None
    negatives: int = 5
    subsample: float | None = None
    max_words: int = 500_000
    threads: int = 1  # more are faster, but the result is then not reproducible
    seed: int = 1

    def for_corpus_size(self, tokens: int) -> "VectorTrainer":
        """These settings, with the defaults for a corpus of this size filled in."""
        defaults: dict[str, Any]
        if tokens < SMALL_CORPUS_TOKENS:
            defaults = {"dimensions": 64, "window": 3, "min_count": 2, "subsample": 1e-3}
        elif tokens < 100_000_000:
            defaults = {"dimensions": 128, "window": 5, "min_count": 5, "subsample": 1e-4}
        else:
            defaults = {"dimensions": 300, "window": 5, "min_count": 5, "subsample": 1e-5}
        defaults["epochs"] = min(30, max(5, 10_000_000 // max(tokens, 1)))
        return replace(self, **{name: value for name, value in defaults.items() if getattr(self, name) is None})

    def learn(self, sentences: Sentences) -> Vectors:
        return self.train(sentences).vectors

    def train(
        self, sentences: Sentences, progress: Callable[[float], None] = lambda fraction: None
    ) -> "TrainedVectors":
        models = require("gensim.models", "vectors")
        if isinstance(sentences, Iterator):
            raise UsageError("sentences are read once for each epoch; pass a list, not a generator")
        corpus = _Corpus(sentences)
        counter = models.Word2Vec(max_vocab_size=_MAX_TYPES)
        tokens, pieces = counter.scan_vocab(corpus)
        counts = counter.raw_vocab
        chosen = self.for_corpus_size(tokens)
        assert chosen.min_count and chosen.epochs
        words = sorted((word for word in counts if counts[word] >= chosen.min_count), key=lambda w: (-counts[w], w))
        del words[self.max_words :]
        if len(words) < 2:
            raise DataError(
                f"too little text: {tokens:,} tokens, and {len(words)} words seen {chosen.min_count} times or more; "
                "give more text, with spaces between words, or lower --min-count"
            )
        settings = {
            "vector_size": chosen.dimensions,
            "window": chosen.window,
            "negative": self.negatives,
            "sample": chosen.subsample,
            "sg": 1,
            "min_count": 1,
            "sorted_vocab": 0,
            "workers": self.threads,
            "seed": self.seed,
        }
        if self.kind == "fasttext":
            model = models.FastText(bucket=min(2_000_000, 30 * len(words)), alpha=0.05, **settings)
        else:
            model = models.Word2Vec(alpha=0.05, **settings)
        model.build_vocab_from_freq({word: counts[word] for word in words}, corpus_count=pieces)
        model.corpus_total_words = tokens
        corpus.read = 0
        corpus.on_progress = lambda read: progress(read / tokens / (chosen.epochs or 1))
        model.train(corpus, total_words=tokens, epochs=chosen.epochs)
        if corpus.failure:
            raise corpus.failure
        vectors = Vectors(list(model.wv.index_to_key), model.wv.vectors)
        return TrainedVectors(vectors, chosen, tokens, sum(counts[word] for word in words) / tokens, model)


@dataclass
class TrainedVectors:
    vectors: Vectors
    settings: VectorTrainer
    tokens: int
    coverage: float  # the fraction of tokens that have a vector
    model: Any  # gensim's

    def save(self, path: FilePath) -> None:
        """Write a `.vec` file, or a fastText model if the suffix is `.bin`. That also covers unseen words."""
        check_path(path, self.settings.kind)
        if Path(path).suffix != ".bin":
            return self.vectors.save(path)
        with atomic(path) as draft, errors_named(path), draft.open("wb") as file:
            require("gensim.models.fasttext", "vectors").save_facebook_model(self.model, file)


def check_path(path: FilePath, kind: str) -> None:
    if ".bin" in Path(path).suffixes[-2:] and (kind != "fasttext" or Path(path).suffix != ".bin"):
        raise UsageError(f"cannot write {path}: .bin needs --type fasttext and no compression; or use .vec")


class TokenizedSentences:
    """A source's sentences as lists of tokens, read again on each pass. Both sides of a pair are sentences."""

    def __init__(self, source: Source, lowercase: bool = False) -> None:
        self.source, self.lowercase = source, lowercase
        self.records = self.empty = self.sides = 0

    def __iter__(self) -> Iterator[list[str]]:
        self.records = self.empty = 0
        for block in self.source.blocks():
            self.records += len(block)
            self.sides = block.sides
            for cells in zip(*map(block.cells, range(block.sides)), strict=True):
                texts = [b" ".join(cell.split()).decode() for cell in cells]  # split at ASCII spaces only
                self.empty += not any(texts)
                yield from ((text.lower() if self.lowercase else text).split(" ") for text in texts if text)


class _Corpus:
    def __init__(self, sentences: Sentences) -> None:
        self._sentences = sentences
        self.read = 0
        self.on_progress: Callable[[int], None] | None = None  # set while training
        self.failure: Exception | None = None

    def __iter__(self) -> Iterator[Sequence[str]]:
        try:
            for number, sentence in enumerate(self._sentences):
                if isinstance(sentence, str):
                    raise UsageError("a sentence is a list of tokens, not a string; split it first")
                self.read += len(sentence)
                if self.on_progress and not number % 1024:
                    self.on_progress(self.read)
                for start in range(0, len(sentence), _MAX_SENTENCE_LENGTH):
                    yield sentence[start : start + _MAX_SENTENCE_LENGTH]
        except Exception as error:
            if not self.on_progress:
                raise
            self.failure = error  # gensim reads in a thread, and would wait for ever if that died
