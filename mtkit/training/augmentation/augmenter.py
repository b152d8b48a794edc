"""Choose the augmentations of each pair, and encode the pairs that they change."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from random import Random

import numpy as np

from mtkit.inference.decoder import Decoder
from mtkit.inference.options import GREEDY, RuntimeOptions
from mtkit.inference.translator import Translator
from mtkit.models.tokenizer import SOURCE, TARGET, Tokenizer
from mtkit.properties import cached_property
from mtkit.text.preprocessor import TAGS
from mtkit.training.augmentation import copying, noise
from mtkit.training.augmentation.guidance import Guide
from mtkit.training.augmentation.lexicon import Lexicon, Pair
from mtkit.training.augmentation.recombination import Recombiner
from mtkit.training.dataset import EncodedCorpus, flatten, flatten_texts
from mtkit.training.job import Job

Augmentation = Callable[[Pair, Random], Pair]

# Each rate is a share of the pairs, when the `augmentation` setting is 1.
MASK_RATE = 0.6  # the others keep their placeholders, for `translate --no-protect`
# A pair gets at most one of each group, in this order.
COPYING = {copying.add_mask_tokens: 0.07, copying.add_name: 0.03, copying.add_number: 0.01}
STYLE: dict[Augmentation, float] = {
    noise.chat_style: 0.1,
    noise.drop_final_stop: 0.03,
    noise.recase_word: 0.01,
    noise.uppercase: 0.002,
}
TYPOS: dict[Augmentation, float] = {noise.typos: 0.06}
TEACHER_SHARE = 0.5  # of the recombined pairs; their targets are written by the phrase-based model

# Smaller corpora and shorter runs get lower rates, because the model has yet to learn to translate.
FULL_RATE_PAIRS = 8000
FULL_RATE_STEPS = 1500
FULL_MASK_RATE_PAIRS = 1000
LEXICON_PAIRS = 20_000  # for each direction
RECOMBINED_PAIRS = 150_000  # for each direction; any others stay as they are
MATCH_PAIRS = 200_000  # for each direction; fuzzy matches are taken from these

_TAG_PREFIXES = tuple(f"{tag} " for tag in TAGS)


class Augmenter:
    def __init__(self, job: Job, tokenizer_of: Callable[[int], Tokenizer]) -> None:
        """`tokenizer_of` returns the tokenizer of a part of the corpus."""
        self._job, self._tokenizer_of = job, tokenizer_of
        size = min(1, job.corpus.distinct / FULL_RATE_PAIRS)
        length = min(1, job.folder.manifest.job.planned_steps / FULL_RATE_STEPS)
        self._scale = job.settings.augmentation * size * length
        self._mask_rate = MASK_RATE * min(1, job.settings.augmentation * job.corpus.distinct / FULL_MASK_RATE_PAIRS)
        self._vocabulary = frozenset(job.tokenizer.vocabulary)
        parent = job.parent.manifest.result if job.parent else None
        self._inherited_hints = parent.hints if parent else []
        self._hint_scale = self._scale if job.settings.hints or self._inherited_hints else 0.0
        self._guides: dict[tuple[str, ...], Guide] = {}
        self._recombiners: dict[tuple[str, ...], Recombiner] = {}

    def __call__(self, pairs: np.ndarray, seed: Sequence[int]) -> EncodedCorpus:
        """These pairs of the job's corpus, some of them rewritten, as a corpus in memory."""
        corpus, random = self._job.corpus, np.random.default_rng(seed)
        assert corpus.parts is not None
        parts = corpus.part_of(pairs)
        encoded, texts = [], list[Pair]()
        for part in np.unique(parts).tolist():
            own = pairs[parts == part]
            originals = self._read(own)
            recombined = self._recombine(originals, part, random)
            sources = [recombined.get(index, pair) for index, pair in enumerate(originals)]
            changed = self._encode(recombined | self._rewrite(sources, part, random), part)
            unchanged = np.delete(np.arange(len(own)), list(changed))
            encoded.append((corpus.take(own[unchanged]), corpus.lengths(own[unchanged])))
            encoded.append(flatten([ids for _, ids in changed.values()]))
            if self._job.settings.subword_dropout:
                texts += [originals[index] for index in unchanged] + [pair for pair, _ in changed.values()]
        ids, lengths = map(np.concatenate, zip(*encoded, strict=True))
        text = EncodedCorpus.of(*flatten_texts([cell.encode() for cell in chain(*texts)])) if texts else None
        return EncodedCorpus.of(ids, lengths, text, np.bincount(parts, minlength=corpus.parts.shape[1] - 1))

    def learnt_hints(self, steps: int) -> list[str]:
        """The kinds of hint that a model follows, in all its directions, after this many steps."""
        assert self._job.corpus.parts is not None
        parts = np.flatnonzero(np.diff(self._job.corpus.parts[0])).tolist()
        if not self._hint_scale:
            return []
        return sorted(set.intersection(*(self._guide(part).learnt(steps, self._inherited_hints) for part in parts)))

    def _recombine(self, pairs: list[Pair], part: int, generator: np.random.Generator) -> dict[int, Pair]:
        """New pairs for a share of these, by their index."""
        if not self._job.settings.recombination:
            return {}
        direction = self._job.directions[part] if self._job.directions else ()
        if direction not in self._recombiners:
            self._recombiners[direction] = Recombiner(self._sample(direction, RECOMBINED_PAIRS))
        recombine, random = self._recombiners[direction], Random(int(generator.integers(2**63)))
        tags, recombined = {}, {}
        for index in np.flatnonzero(generator.random(len(pairs)) < self._job.settings.recombination).tolist():
            tags[index], pair = _without_tag(pairs[index])
            if (new := recombine(pair, random)) != pair:
                recombined[index] = new
        if self._teacher:
            taught = [index for index in recombined if random.random() < TEACHER_SHARE]
            found = self._teacher.decode([recombined[index].source for index in taught], GREEDY)
            for index, (best, *_) in zip(taught, found, strict=True):
                recombined[index] = Pair(recombined[index].source, best.text or recombined[index].target)
        return {index: Pair(tags[index] + pair.source, pair.target) for index, pair in recombined.items()}

    @cached_property
    def _teacher(self) -> Decoder | None:
        """A phrase-based model knows the likeliest translation of each rare word, where the alignment is noisy."""
        job = self._job
        if not job.folder.phrase.is_dir():
            return None
        return Translator(job.folder.phrase, options=RuntimeOptions(threads=job.settings.threads or None)).decoder

    def _rewrite(self, pairs: list[Pair], part: int, generator: np.random.Generator) -> dict[int, Pair]:
        """The pairs that change, by their index."""
        guide, random = self._guide(part), Random(int(generator.integers(2**63)))
        lexicon = guide.lexicon
        copy_rates: dict[Augmentation, float] = {partial(add, lexicon=lexicon): rate for add, rate in COPYING.items()}
        copies, styles, typos = (self._draw(group, len(pairs), generator) for group in (copy_rates, STYLE, TYPOS))
        masks = generator.random(len(pairs)) < self._mask_rate
        changed = {}
        for index, (original, mask) in enumerate(zip(pairs, masks.tolist(), strict=True)):
            steps = [step for step in (styles[index], typos[index]) if step]
            if not (mask or steps or copies[index]):
                continue
            tag, pair = _without_tag(original)
            if spans := copying.find_spans(
                pair.source
            ):  # other augmentations could damage a span, or clash with its mask token
                new = copying.mask_shared_spans(pair, spans) if mask else pair
            else:
                new = pair
                for step in filter(None, [*steps, copies[index]]):
                    new = step(new, random)
            if new != pair:
                changed[index] = Pair(tag + new.source, new.target)
        for index, *kinds in guide.draw(len(pairs), generator):
            tag, pair = _without_tag(changed.get(index, pairs[index]))
            if (new := guide.add_hints(pair, pairs[index].source.removeprefix(tag), random, *kinds)) != pair:
                changed[index] = Pair(tag + new.source, new.target)
        return changed

    def _draw(
        self, rates: Mapping[Augmentation, float], count: int, generator: np.random.Generator
    ) -> list[Augmentation | None]:
        """For each of `count` pairs, one of these augmentations or none."""
        limits = np.cumsum(list(rates.values())) * self._scale
        choices = [*rates, None]
        return [choices[index] for index in np.searchsorted(limits / max(1, limits[-1]), generator.random(count))]

    def _encode(self, pairs: dict[int, Pair], part: int) -> dict[int, tuple[Pair, tuple[list[int], list[int]]]]:
        """Each pair with its ids, unless it has become too long or would teach the model to write <unk>."""
        tokenizer = self._tokenizer_of(part)
        sources, targets = ([pair[side] for pair in pairs.values()] for side in (SOURCE, TARGET))
        ids = zip(tokenizer.ids(sources, SOURCE), tokenizer.ids(targets, TARGET), strict=True)
        is_writable = map(self._vocabulary.issuperset, tokenizer.pieces(targets, TARGET))
        return {
            index: (pair, pair_ids)
            for (index, pair), pair_ids, writable in zip(pairs.items(), ids, is_writable, strict=True)
            if writable and max(map(len, pair_ids)) <= self._job.settings.max_length
        }

    def _guide(self, part: int) -> Guide:
        """One for each direction, with its lexicon."""
        direction = self._job.directions[part] if self._job.directions else ()
        if direction not in self._guides:
            lexicon = Lexicon(self._sample(direction, LEXICON_PAIRS))
            pairs = self._sample(direction, MATCH_PAIRS) if self._hint_scale else []
            self._guides[direction] = Guide(lexicon, pairs, self._hint_scale)
        return self._guides[direction]

    def _sample(self, direction: tuple[str, ...], size: int) -> list[Pair]:
        """Pairs at even intervals in all the parts of a direction."""
        corpus, directions = self._job.corpus, self._job.directions
        assert corpus.parts is not None
        counts, starts = np.diff(corpus.parts[0]), corpus.parts[1]
        own = [other for other in range(len(counts)) if not directions or directions[other] == direction]
        share = min(1, size / counts[own].sum())
        samples = [np.linspace(starts[n], starts[n + 1] - 1, int(np.ceil(share * counts[n])), dtype=int) for n in own]
        return [_without_tag(pair)[1] for pair in self._read(np.concatenate(samples))]

    def _read(self, pairs: np.ndarray) -> list[Pair]:
        corpus = self._job.corpus
        return list(map(Pair, corpus.texts(pairs, SOURCE), corpus.texts(pairs, TARGET)))


def _without_tag(pair: Pair) -> tuple[str, Pair]:
    """The tag that starts the source, with its space, and the pair without it."""
    if not pair.source.startswith(_TAG_PREFIXES):
        return "", pair
    tag, space, source = pair.source.partition(" ")
    return tag + space, Pair(source, pair.target)
