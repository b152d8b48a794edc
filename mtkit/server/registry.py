"""The loaded models, their directions, and the route from one language to another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product

from mtkit.errors import UsageError
from mtkit.inference.options import RuntimeOptions
from mtkit.inference.translator import Translator
from mtkit.models.loading import open_for_translation
from mtkit.models.pretrained.languages import stated_directions
from mtkit.properties import cached_property
from mtkit.server.errors import HttpError
from mtkit.server.languages import base_language, tags_for
from mtkit.text.languages import known_code, normalized_tag

PREFERRED_PIVOT = "en"
_MAX_LISTED = 20  # languages in a message


@dataclass(eq=False)
class Direction:
    """One model from one language to another."""

    source: str
    target: str
    model: Translator  # in any direction; all of a model's directions have the same one
    codes: tuple[str, str] = field(repr=False)  # the model's own

    @cached_property
    def translator(self) -> Translator:
        """Made on first use, because a multilingual model may have 40,000 directions."""
        return self.model.with_direction(*self.codes)


@dataclass(frozen=True)
class Route:
    source: str
    target: str
    steps: tuple[Direction, ...]  # two with a pivot, and none if the text is already in the target language


class Registry:
    """`sources` and `targets` choose among the languages of a model that has many, or that does not state them.

    If two models have the same direction, the first one serves it.
    """

    def __init__(
        self,
        models: Sequence[str],
        sources: Sequence[str] = (),
        targets: Sequence[str] = (),
        options: RuntimeOptions | None = None,
    ) -> None:
        self.models: list[Translator] = []
        self._directions: dict[str, dict[str, Direction]] = {}  # by source, and then by target
        for name in models:
            self._add(name, sources, targets, options or RuntimeOptions())
        self.sources = sorted(self._directions)
        self.targets = sorted({direction.target for direction in self.directions()})
        self.languages = sorted({*self.sources, *self.targets})
        _check_served("--from", sources, self.sources)
        _check_served("--to", targets, self.targets)
        self.route = lru_cache(1024)(self._route)
        self.sources_for = lru_cache(1024)(self._sources_for)

    def directions(self) -> Iterator[Direction]:
        for by_target in self._directions.values():
            yield from by_target.values()

    @cached_property
    def reachable(self) -> dict[str, list[str]]:
        """The targets of each source, directly or through a pivot."""
        direct = self._directions
        onward = {
            pivot: {target for variety in tags_for(pivot, self.sources, writing=False) for target in direct[variety]}
            for pivot in self.targets
        }
        return {
            source: sorted(set(direct[source]).union(*(onward[pivot] for pivot in direct[source])) - {source})
            for source in self.sources
        }

    def _route(self, source: str, target: str) -> Route:
        """The route between two of a client's codes. A direct one is preferred."""
        sources, targets = tags_for(source, self.sources, writing=False), tags_for(target, self.targets, writing=True)
        pairs = list(product(sources, targets))
        for start, end in pairs:
            if direct := self._directions[start].get(end):
                return Route(start, end, (direct,))
        same = tags_for(source, self.languages, writing=True)[:1]
        if same and same == tags_for(target, self.languages, writing=True)[:1]:
            return Route(same[0], same[0], ())
        for start, end in pairs:
            if steps := self._through_pivot(start, end):
                return Route(start, end, steps)
        if not sources:
            raise HttpError(400, f"no model translates from {source[:20]!r}; the sources are {_listed(self.sources)}")
        reached = _listed(self.reachable[sources[0]])
        raise HttpError(400, f"no model translates {sources[0]} to {target[:20]!r}; its targets are {reached}")

    def _sources_for(self, target: str) -> tuple[str, ...]:
        """The languages that can be translated into the one of a client's code."""
        targets = set(tags_for(target, self.targets, writing=True))
        if not targets:
            raise HttpError(400, f"no model translates to {target[:20]!r}; the targets are {_listed(self.targets)}")
        return tuple(source for source in self.sources if not targets.isdisjoint(self.reachable[source]))

    def _through_pivot(self, source: str, target: str) -> tuple[Direction, ...]:
        first_steps = self._directions[source]
        for pivot in sorted(first_steps, key=lambda pivot: base_language(pivot) != PREFERRED_PIVOT):
            for variety in tags_for(pivot, self.sources, writing=False):
                if second := self._directions[variety].get(target):
                    return first_steps[pivot], second
        return ()

    def _add(self, name: str, sources: Sequence[str], targets: Sequence[str], options: RuntimeOptions) -> None:
        chosen = _chosen_directions(name, sources, targets)
        new = {pair: codes for pair, codes in chosen.items() if pair[1] not in self._directions.get(pair[0], ())}
        if not new:
            raise UsageError(f"{name} has only directions that an earlier model has; serve it on another --port")
        model = Translator(name, *next(iter(new.values())), options)
        directions = [Direction(source, target, model, codes) for (source, target), codes in new.items()]
        directions[0].translator = model  # a copy would load the tokenizer and any phrase table again
        for direction in directions:
            self._directions.setdefault(direction.source, {})[direction.target] = direction
        self.models.append(model)


def _chosen_directions(
    name: str, sources: Sequence[str], targets: Sequence[str]
) -> dict[tuple[str, str], tuple[str, str]]:
    """The model's own codes for each pair of tags."""
    manifest = open_for_translation(name).manifest
    if manifest.remote:
        stated = list(product(sources, targets))
    elif manifest.directions or (manifest.languages and "und" not in manifest.languages):
        stated = manifest.directions or [(manifest.languages[0], manifest.languages[1])]
    else:
        stated = stated_directions(manifest, sources, targets)
    if not stated:
        raise UsageError(f"{name} does not state its languages; name them with --from and --to")
    tags = {code: normalized_tag(code) for code in {code for pair in stated for code in pair} if known_code(code)}
    found = {
        (tags[source], tags[target]): (source, target) for source, target in stated if {source, target} <= tags.keys()
    }
    if len(found) > 1:
        for side, wanted in enumerate((sources, targets)):
            known = sorted({pair[side] for pair in found})
            kept = {tag for code in wanted for tag in tags_for(code, known, writing=True)}
            found = {pair: codes for pair, codes in found.items() if pair[side] in kept or not wanted}
    found = {pair: codes for pair, codes in found.items() if pair[0] != pair[1]}
    if not found:
        raise UsageError(f"{name} has none of the directions that --from and --to name; add its languages to them")
    return found


def _check_served(option: str, wanted: Sequence[str], served: Sequence[str]) -> None:
    for code in wanted:
        if not tags_for(code, served, writing=False):
            raise UsageError(
                f"no model translates {option[2:]} {code}, only {option[2:]} {_listed(served)}; "
                f"drop {code} from {option}, or add a model"
            )


def _listed(tags: Sequence[str]) -> str:
    return ", ".join(tags[:_MAX_LISTED]) + (" and more" if len(tags) > _MAX_LISTED else "")
