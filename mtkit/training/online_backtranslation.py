"""Sources made during training: the model's own back-translations of its targets, and spoilt copies of them."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import Runtime
from mtkit.models.networks.base import PairIds
from mtkit.models.tokens import Prompt
from mtkit.text.preprocessor import language_tag
from mtkit.training.dataset import flatten
from mtkit.training.job import Job

REFRESH = 20  # steps for which one copy of the weights does the back-translating
WAIT, RAMP = 0.15, 0.15  # shares of the planned steps: an untrained model's translations would teach nothing
DROP, REACH = 0.1, 3  # the noise: subwords lost, and the places that one may move


class OnlineBackTranslator:
    def __init__(self, job: Job, open_teacher: Callable[[Path], Runtime], place: Path) -> None:
        """`open_teacher` exports the back-translating weights into a new folder, and opens them."""
        self.job, self._open_teacher, self._place = job, open_teacher, place
        self._pieces = np.array(job.tokenizer.vocabulary, object)
        self._ids = {piece: number for number, piece in enumerate(self._pieces)}
        self._routes = [self._routes_to(*direction) for direction in job.directions]
        self._runtime: Runtime | None = None

    def forget(self) -> None:
        """The back-translating weights have changed."""
        self._runtime = None
        shutil.rmtree(self._place, ignore_errors=True)

    def replace_sources(self, pairs: PairIds, parts: np.ndarray, step: int, seed: Sequence[int]) -> PairIds:
        """The pairs with some given new sources. Each source starts with its target's tag."""
        settings, random = self.job.settings, np.random.default_rng(seed)
        cells = np.split(pairs[0], pairs[1].cumsum()[:-1])
        sources, targets = cells[::2], cells[1::2]
        lots = np.where(np.array(self.job.keeps_sources)[parts], np.inf, random.random(len(parts))) - settings.denoising
        for index in np.flatnonzero(lots < 0):
            sources[index] = np.append(sources[index][0], add_noise(targets[index], random))
        if len(chosen := np.flatnonzero((lots >= 0) & (lots < settings.online_backtranslation * self._ramp(step)))):
            asked = []
            for index in chosen:
                tag, pivots = random.choice(self._routes[parts[index]])
                asked.append(np.append(tag, sources[index][1:] if pivots else targets[index]))
            for index, found in zip(chosen, self._translate(asked), strict=True):
                if len(found):
                    noisy = add_noise(found, random) if settings.denoising else found
                    sources[index] = np.append(sources[index][0], noisy)
        return flatten([(source.tolist(), target.tolist()) for source, target in zip(sources, targets, strict=True)])

    def _routes_to(self, source: str, target: str) -> list[tuple[int, bool]]:
        """The tags of the languages in which to write a new source, and whether to translate the real source for it.

        Directions that no corpus teaches come first. Their reverse is as untaught, so the real source is the pivot.
        """
        manifest = self.job.folder.manifest
        others = [language for language in manifest.languages_of(1) if language != target]
        untaught = [language for language in others if (language, target) not in manifest.directions]
        routes = []
        for language in untaught or others:
            pivots = (target, language) not in manifest.directions and (source, language) in manifest.directions
            routes.append((self._ids[language_tag(language)], pivots))
        return routes

    def _ramp(self, step: int) -> float:
        planned = self.job.folder.manifest.job.planned_steps
        return float(np.clip((step / planned - WAIT) / RAMP, 0, 1))

    def _translate(self, sources: list[np.ndarray]) -> list[np.ndarray]:
        """Greedy translations; none where the model loops, or merely copies."""
        if self._runtime is None:
            self.forget()
            self._runtime = self._open_teacher(self._place)
        options = SearchOptions(
            beam=1, max_length=min(self.job.settings.max_length, 4 + max(map(len, sources)) * 3 // 2)
        )
        prompts = [Prompt(tuple(self._pieces[ids])) for ids in sources]
        found = [best for best, *_ in self._runtime.generate(prompts, options)]
        outputs = [[self._ids[piece] for piece in best.pieces] * best.finished for best in found]
        return [np.array(ids * (ids != own[1:].tolist()), int) for ids, own in zip(outputs, sources, strict=True)]


def add_noise(ids: np.ndarray, random: np.random.Generator) -> np.ndarray:
    kept = ids[random.random(len(ids)) >= DROP]
    return kept[np.argsort(np.arange(len(kept)) + random.uniform(0, REACH + 1, len(kept)))] if len(kept) else ids
