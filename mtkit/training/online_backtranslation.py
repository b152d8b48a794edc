"""Sources made during training: online back-translation, and noisy copies of the targets (denoising autoencoder)."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import Runtime
from mtkit.models.networks.base import PairIds
from mtkit.models.tokens import Prompt
from mtkit.text.preprocessor import language_tag
from mtkit.training.dataset import flatten
from mtkit.training.job import Job

REFRESH_STEPS = 20  # steps for which one copy of the weights does the back-translating
# Shares of the planned steps before back-translation starts, and over which it increases to its full rate.
DELAY, RAMP = 0.15, 0.15
DROP_PROB = 0.1  # of each subword, in a noisy copy
MAX_SHUFFLE_DISTANCE = 3


class OnlineBackTranslator:
    def __init__(self, job: Job, open_teacher: Callable[[Path], Runtime], export_dir: Path) -> None:
        """`open_teacher` exports the back-translating weights into a new folder, and opens them."""
        self.job, self._open_teacher, self._export_dir = job, open_teacher, export_dir
        self._pieces = np.array(job.tokenizer.vocabulary, object)
        self._ids = {piece: number for number, piece in enumerate(self._pieces)}
        self._routes = [self._routes_to(*direction) for direction in job.directions]
        self._runtime: Runtime | None = None

    def invalidate(self) -> None:
        """Discard the exported weights, which are out of date."""
        self._runtime = None
        shutil.rmtree(self._export_dir, ignore_errors=True)

    def replace_sources(self, pairs: PairIds, parts: np.ndarray, step: int, seed: Sequence[int]) -> PairIds:
        """The pairs, with new sources for some of them. Each source starts with its target's tag."""
        settings, random = self.job.settings, np.random.default_rng(seed)
        cells = np.split(pairs[0], pairs[1].cumsum()[:-1])
        sources, targets = cells[::2], cells[1::2]
        # A draw below 0 selects denoising, and one just above 0 selects back-translation.
        draws = random.random(len(parts)) - settings.denoising
        draws[np.array(self.job.keeps_sources)[parts]] = np.inf
        for index in np.flatnonzero(draws < 0):
            sources[index] = np.append(sources[index][0], add_noise(targets[index], random))
        if len(chosen := np.flatnonzero((draws >= 0) & (draws < settings.online_backtranslation * self._ramp(step)))):
            inputs = []
            for index in chosen:
                tag, pivots = random.choice(self._routes[parts[index]])
                inputs.append(np.append(tag, sources[index][1:] if pivots else targets[index]))
            for index, found in zip(chosen, self._translate(inputs, seed), strict=True):
                if len(found):
                    noisy = add_noise(found, random) if settings.denoising else found
                    sources[index] = np.append(sources[index][0], noisy)
        return flatten([(source.tolist(), target.tolist()) for source, target in zip(sources, targets, strict=True)])

    def _routes_to(self, source: str, target: str) -> list[tuple[int, bool]]:
        """The tags of the languages in which to write a new source, and whether to translate the real source for it.

        Zero-shot directions are preferred. Their reverse is zero-shot too, so the real source is the pivot.
        """
        manifest = self.job.folder.manifest
        others = [language for language in manifest.languages_of(1) if language != target]
        zero_shot = [language for language in others if (language, target) not in manifest.directions]
        routes = []
        for language in zero_shot or others:
            pivots = (target, language) not in manifest.directions and (source, language) in manifest.directions
            routes.append((self._ids[language_tag(language)], pivots))
        return routes

    def _ramp(self, step: int) -> float:
        planned = self.job.folder.manifest.job.planned_steps
        return float(np.clip((step / planned - DELAY) / RAMP, 0, 1))

    def _translate(self, sources: list[np.ndarray], seed: Sequence[int]) -> list[np.ndarray]:
        """A translation is empty where the model loops, or merely copies."""
        if self._runtime is None:
            self.invalidate()
            self._runtime = self._open_teacher(self._export_dir)
        settings = self.job.settings
        options = SearchOptions(beam=1, max_length=min(settings.max_length, 4 + max(map(len, sources)) * 3 // 2))
        if settings.backtranslation_top_k > 1:
            options = replace(options, sample=True, top_k=settings.backtranslation_top_k).reseeded(*map(int, seed))
        prompts = [Prompt(tuple(self._pieces[ids])) for ids in sources]
        found = [best for best, *_ in self._runtime.generate(prompts, options)]
        translations = []
        for source, best in zip(sources, found, strict=True):
            ids = [self._ids[piece] for piece in best.pieces]
            is_usable = best.finished and ids != source[1:].tolist()
            translations.append(np.array(ids if is_usable else [], int))
        return translations


def add_noise(ids: np.ndarray, random: np.random.Generator) -> np.ndarray:
    kept = ids[random.random(len(ids)) >= DROP_PROB]
    if not len(kept):
        return ids
    return kept[np.argsort(np.arange(len(kept)) + random.uniform(0, MAX_SHUFFLE_DISTANCE + 1, len(kept)))]
