"""What both APIs share: the models, their queues, and the stores."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from mtkit.documents.tagging import Translate, Translation
from mtkit.inference.decoder import Hypothesis
from mtkit.inference.options import SearchOptions
from mtkit.recipes.documents import with_doubts
from mtkit.server.batcher import Batcher, is_long
from mtkit.server.detection import Detection, Detector
from mtkit.server.errors import HttpError
from mtkit.server.files import FileStore
from mtkit.server.glossaries import GlossaryStore, StoredGlossary, with_glossaries
from mtkit.server.languages import tags_for
from mtkit.server.limits import Limits
from mtkit.server.registry import Registry, Route
from mtkit.server.warm_up import warm_up

AUTO = "auto"

Result = TypeVar("Result")


@dataclass(frozen=True)
class Order:
    """How a client wants its text or file translated. The languages are its own codes."""

    source: str | None
    target: str
    options: SearchOptions
    glossaries: tuple[StoredGlossary, ...] = ()

    @property
    def detects(self) -> bool:
        return not self.source or self.source.lower() == AUTO


class Service:
    """Use it from the thread of the event loop."""

    def __init__(
        self,
        registry: Registry,
        options: SearchOptions,
        limits: Limits,
        *,
        beam: int | None = None,
        glossary_folder: Path | None = None,
    ) -> None:
        """`beam` takes the place of the one in `options`; without it, each model has its own default."""
        self._beam = beam
        self.registry, self.options, self.limits = registry, options, limits
        self.detector = Detector()
        self.glossaries = GlossaryStore(limits, glossary_folder)
        self.files = FileStore(limits)
        self.characters = 0  # received for translation, since the start
        self.is_stopping = False
        self._batchers = {model: Batcher(model) for model in registry.models}
        self._long_requests = 0
        # A document waits in its thread while its segments are translated, so there is a thread for each.
        self._threads = ThreadPoolExecutor(limits.requests + limits.files, "document")

    def load(self) -> None:
        """Call this once, before the first request."""
        for model in self.registry.models:
            warm_up(model, self.options)
        self.detector.load(self.registry.languages)

    def check_running(self) -> None:
        if self.is_stopping:
            raise HttpError(503, "the server is stopping; try again later")

    @contextmanager
    def admit(self, texts: Sequence[str]) -> Iterator[None]:
        """Count a request with these texts as in progress, or refuse it."""
        if len(texts) > self.limits.texts:
            raise HttpError(413, f"there are {len(texts):,} texts, and the limit is {self.limits.texts:,}; send fewer")
        added = int(is_long(texts))
        if self._long_requests + added > self.limits.long_requests:
            raise HttpError(429, "too many long texts are being translated; try again soon")
        self._long_requests += added
        try:
            yield
        finally:
            self._long_requests -= added

    async def detect(self, samples: Sequence[str], order: Order) -> list[Detection]:
        """The source language of each text, among those that can be translated into the order's target."""
        sources = self.registry.sources_for(order.target)
        target = tags_for(order.target, self.registry.targets, writing=True)[0]
        return await self.detector.detect(samples, sources, target)

    async def search(self, lines: Sequence[str], route: Route, order: Order) -> list[list[Hypothesis]]:
        """For each line, its hypotheses. Only the last step of a route gives more than one."""
        found = [[Hypothesis(line, 0.0)] for line in lines]
        if order.glossaries:
            translators = await asyncio.to_thread(with_glossaries, route, order.glossaries)
        else:
            translators = tuple(step.translator for step in route.steps)
        for step, translator in zip(route.steps, translators, strict=True):
            nbest = order.options.nbest if step is route.steps[-1] else 1
            options = replace(order.options, beam=self._beam or translator.default_beam, nbest=nbest)
            inputs = [hypotheses[0] for hypotheses in found]
            found = await self._batchers[step.model].search(translator, [one.text for one in inputs], options)
            if step is not route.steps[0]:
                found = [_with_notes(own, before.notes) for own, before in zip(found, inputs, strict=True)]
        return found

    async def in_thread(self, work: Callable[[], Result]) -> Result:
        """For the parsing and writing of documents, which would hold up the event loop."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def with_translate(self, work: Callable[[Translate], Result], route: Route, order: Order) -> Result:
        """Run `work` in a thread, and give it a function that translates through the queues."""
        loop = asyncio.get_running_loop()
        searches: set[asyncio.Task[object]] = set()
        is_over = False

        async def search(texts: list[str]) -> list[list[Hypothesis]]:
            if is_over:
                raise asyncio.CancelledError
            searches.add(asyncio.current_task())  # type: ignore[arg-type]
            return await self.search(texts, route, order)

        def translate(texts: list[str]) -> list[Translation]:
            found = asyncio.run_coroutine_threadsafe(search(texts), loop).result()
            return [with_doubts(text, hypotheses[0]) for text, hypotheses in zip(texts, found, strict=True)]

        try:
            return await self.in_thread(partial(work, translate))
        finally:
            is_over = True
            for task in searches:
                task.cancel()


def _with_notes(hypotheses: list[Hypothesis], notes: tuple[str, ...]) -> list[Hypothesis]:
    return [replace(one, notes=tuple(dict.fromkeys((*notes, *one.notes)))) for one in hypotheses]
