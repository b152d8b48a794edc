"""Translate the texts of a request: plain text line by line, and markup through a document adapter."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from mtkit.documents.content import Adapter, plain_text
from mtkit.documents.languages import Direction
from mtkit.documents.opening import limited_depth
from mtkit.documents.strings import NAME
from mtkit.documents.tagging import Translate, Translation, translate_segments
from mtkit.server.detection import Detection
from mtkit.server.errors import HttpError
from mtkit.server.registry import Route
from mtkit.server.service import Order, Service

OpenAdapter = Callable[[str, Direction], Adapter]

_LINE_END = re.compile(r"(\r\n?|\n)")
_NO_TRANSLATION = "the model gave no translation for a part of the text"


@dataclass(frozen=True)
class Translated:
    versions: list[str]  # the best first
    source: Detection


async def translate_texts(
    service: Service, texts: Sequence[str], order: Order, open_adapter: OpenAdapter | None = None
) -> list[Translated]:
    """If the source language is to be detected, each text may have its own."""
    with service.admit(texts):
        if order.detects:
            samples = await service.in_thread(partial(_samples, texts, open_adapter)) if open_adapter else texts
            sources = await service.detect(samples, order)
        else:
            sources = [Detection(service.registry.route(order.source, order.target).source, 1.0)] * len(texts)
        indices_by_route: dict[Route, list[int]] = defaultdict(list)
        for index, source in enumerate(sources):
            indices_by_route[service.registry.route(source.language, order.target)].append(index)
        versions: dict[int, list[str]] = {}
        for route, indices in indices_by_route.items():
            own = [texts[index] for index in indices]
            if open_adapter:
                found = await service.with_translate(partial(_markup, own, open_adapter, route), route, order)
            else:
                found = await _plain(service, own, route, order)
            versions.update(zip(indices, found, strict=True))
    service.characters += sum(map(len, texts))
    return [Translated(versions[index], source) for index, source in enumerate(sources)]


def readable_text(adapter: Adapter) -> str:
    """A document's words without its markup, to detect its language."""
    return " ".join(plain_text(segment.content) for segment in adapter.segments)


async def _plain(service: Service, texts: list[str], route: Route, order: Order) -> list[list[str]]:
    """Line ends and blank lines are copied. The nth version of a text joins the nth hypotheses of its lines."""
    split_texts = [_LINE_END.split(text) for text in texts]
    lines = [part for parts in split_texts for part in parts if part.strip()]
    found = dict(zip(lines, await service.search(lines, route, order), strict=True))
    if any("no_translation" in hypotheses[0].notes for hypotheses in found.values()):
        raise HttpError(502, _NO_TRANSLATION)

    def version(parts: list[str], rank: int) -> str:
        return "".join(found[part][: rank + 1][-1].text if part in found else part for part in parts)

    return [list(dict.fromkeys(version(parts, rank) for rank in range(order.options.nbest))) for parts in split_texts]


def _markup(texts: list[str], open_adapter: OpenAdapter, route: Route, translate: Translate) -> list[list[str]]:
    def complete(passages: list[str]) -> Sequence[str | Translation]:
        found = translate(passages)
        if any(isinstance(one, Translation) and not one.text for one in found):
            raise HttpError(502, _NO_TRANSLATION)
        return found

    with limited_depth(NAME):
        adapters = [open_adapter(text, Direction(route.source, route.target)) for text in texts]
        segments = [segment for adapter in adapters for segment in adapter.segments]
        translate_segments(segments, complete)
        return [[adapter.render().decode()] for adapter in adapters]


def _samples(texts: Sequence[str], open_adapter: OpenAdapter) -> list[str]:
    with limited_depth(NAME):
        return [readable_text(open_adapter(text, Direction())) for text in texts]
