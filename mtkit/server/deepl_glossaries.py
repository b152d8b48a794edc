"""DeepL's API for glossaries. A glossary has one pair of languages in version 2, and any number in version 3."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs
from starlette.responses import Response

from mtkit.server.endpoints import Api, Call, NoParameters
from mtkit.server.errors import HttpError
from mtkit.server.glossaries import Dictionary, StoredGlossary, parse_entries
from mtkit.server.languages import base_language
from mtkit.server.service import Service

TSV = "text/tab-separated-values"

api = Api("DeepL glossaries")

Name = Annotated[str, Meta(min_length=1, max_length=1024)]


class LanguagePair(Struct, kw_only=True):
    source_lang: str
    target_lang: str


class DictionaryEntries(LanguagePair, kw_only=True):
    entries: Annotated[str, Meta(description="A line for each source term and its target term.")]
    entries_format: Literal["tsv", "csv"] = "tsv"


class DictionaryInfo(LanguagePair, kw_only=True):
    entry_count: int


class GlossaryId(Struct):
    glossary_id: str


class LanguagePairs(Struct):
    supported_languages: list[LanguagePair]


@api.route("GET", "/v2/glossary-language-pairs")
async def glossary_language_pairs(call: Call, parameters: NoParameters) -> LanguagePairs:
    """List the pairs of languages that a glossary may have."""
    reachable = call.service.registry.reachable
    pairs = {(base_language(source), base_language(target)) for source in reachable for target in reachable[source]}
    return LanguagePairs([LanguagePair(source_lang=source, target_lang=target) for source, target in sorted(pairs)])


class NewGlossary(DictionaryEntries, kw_only=True):
    name: Name


class GlossaryInfo(DictionaryInfo, kw_only=True):
    glossary_id: str
    name: str
    creation_time: str
    ready: bool


class GlossaryList(Struct):
    glossaries: list[GlossaryInfo]


@api.route("POST", "/v2/glossaries", status=201, is_large=True)
async def create_glossary(call: Call, parameters: NewGlossary) -> GlossaryInfo:
    """Create a glossary for one pair of languages."""
    dictionaries = await _parsed(call.service, [parameters])
    return _info(call.service.glossaries.put(StoredGlossary.new(parameters.name, dictionaries)))


@api.route("GET", "/v2/glossaries")
async def list_glossaries(call: Call, parameters: NoParameters) -> GlossaryList:
    """List the glossaries that have one pair of languages."""
    return GlossaryList([_info(one) for one in call.service.glossaries.all() if len(one.dictionaries) == 1])


@api.route("GET", "/v2/glossaries/{glossary_id}")
async def get_glossary(call: Call, parameters: GlossaryId) -> GlossaryInfo:
    """Describe a glossary."""
    return _info(call.service.glossaries.get(parameters.glossary_id))


@api.route("GET", "/v2/glossaries/{glossary_id}/entries", media_type=TSV)
async def get_entries(call: Call, parameters: GlossaryId) -> Response:
    """Give a glossary's entries."""
    return Response(_tsv(_only_dictionary(call.service.glossaries.get(parameters.glossary_id))), media_type=TSV)


@api.route("DELETE", "/v3/glossaries/{glossary_id}", status=204)
@api.route("DELETE", "/v2/glossaries/{glossary_id}", status=204)
async def delete_glossary(call: Call, parameters: GlossaryId) -> None:
    """Delete a glossary."""
    call.service.glossaries.delete(parameters.glossary_id)


class NewMultilingualGlossary(Struct):
    name: Name
    dictionaries: list[DictionaryEntries]


class MultilingualGlossaryInfo(Struct):
    glossary_id: str
    name: str
    creation_time: str
    dictionaries: list[DictionaryInfo]


class MultilingualGlossaryList(Struct):
    glossaries: list[MultilingualGlossaryInfo]


@api.route("POST", "/v3/glossaries", status=201, is_large=True)
async def create_multilingual_glossary(call: Call, parameters: NewMultilingualGlossary) -> MultilingualGlossaryInfo:
    """Create a glossary with a dictionary for each pair of languages."""
    dictionaries = _merged(await _parsed(call.service, parameters.dictionaries))
    return _multilingual_info(call.service.glossaries.put(StoredGlossary.new(parameters.name, dictionaries)))


@api.route("GET", "/v3/glossaries")
async def list_multilingual_glossaries(call: Call, parameters: NoParameters) -> MultilingualGlossaryList:
    """List all the glossaries."""
    return MultilingualGlossaryList(list(map(_multilingual_info, call.service.glossaries.all())))


@api.route("GET", "/v3/glossaries/{glossary_id}")
async def get_multilingual_glossary(call: Call, parameters: GlossaryId) -> MultilingualGlossaryInfo:
    """Describe a glossary and its dictionaries."""
    return _multilingual_info(call.service.glossaries.get(parameters.glossary_id))


class GlossaryChanges(Struct):
    glossary_id: str
    name: Annotated[str, Meta(max_length=1024)] = ""
    dictionaries: list[DictionaryEntries] = []


@api.route("PATCH", "/v3/glossaries/{glossary_id}", is_large=True)
async def update_glossary(call: Call, parameters: GlossaryChanges) -> MultilingualGlossaryInfo:
    """Rename a glossary, or add entries to it."""
    added = await _parsed(call.service, parameters.dictionaries)
    old = call.service.glossaries.get(parameters.glossary_id)
    new = structs.replace(old, name=parameters.name or old.name, dictionaries=_merged([*old.dictionaries, *added]))
    return _multilingual_info(call.service.glossaries.put(new))


class DictionaryId(LanguagePair, kw_only=True):
    glossary_id: str


class NewDictionary(DictionaryEntries, kw_only=True):
    glossary_id: str


class DictionaryList(Struct):
    dictionaries: list[DictionaryEntries]


@api.route("GET", "/v3/glossaries/{glossary_id}/entries")
async def get_dictionary_entries(call: Call, parameters: DictionaryId) -> DictionaryList:
    """Give the entries of one dictionary."""
    _, found = _dictionary(call.service, parameters)
    return DictionaryList([DictionaryEntries(source_lang=found.source, target_lang=found.target, entries=_tsv(found))])


@api.route("PUT", "/v3/glossaries/{glossary_id}/dictionaries", is_large=True)
async def replace_dictionary(call: Call, parameters: NewDictionary) -> DictionaryInfo:
    """Add a dictionary, or replace the one with its languages."""
    (dictionary,) = await _parsed(call.service, [parameters])
    old = call.service.glossaries.get(parameters.glossary_id)
    call.service.glossaries.put(structs.replace(old, dictionaries=(*_others(old, dictionary), dictionary)))
    return _dictionary_info(dictionary)


@api.route("DELETE", "/v3/glossaries/{glossary_id}/dictionaries", status=204)
async def delete_dictionary(call: Call, parameters: DictionaryId) -> None:
    """Delete one dictionary."""
    glossary, dictionary = _dictionary(call.service, parameters)
    call.service.glossaries.put(structs.replace(glossary, dictionaries=_others(glossary, dictionary)))


def _languages(service: Service, pair: LanguagePair) -> tuple[str, str]:
    route = service.registry.route(pair.source_lang, pair.target_lang)
    if not route.steps:
        raise HttpError(400, "a glossary needs two different languages")
    return base_language(route.source), base_language(route.target)


async def _parsed(service: Service, sent: Sequence[DictionaryEntries]) -> list[Dictionary]:
    dictionaries = []
    for one in sent:
        languages = _languages(service, one)
        entries = await service.in_thread(partial(parse_entries, one.entries, one.entries_format, languages))
        dictionaries.append(Dictionary(*languages, entries))
    return dictionaries


def _merged(dictionaries: Sequence[Dictionary]) -> tuple[Dictionary, ...]:
    """One for each pair of languages. A later entry replaces an earlier one."""
    entries: dict[tuple[str, str], dict[str, str]] = {}
    for dictionary in dictionaries:
        entries.setdefault(dictionary.languages, {}).update(dictionary.entries)
    return tuple(Dictionary(*languages, own) for languages, own in entries.items())


def _dictionary(service: Service, parameters: DictionaryId) -> tuple[StoredGlossary, Dictionary]:
    glossary = service.glossaries.get(parameters.glossary_id)
    dictionary = glossary.dictionary(*_languages(service, parameters))
    if dictionary is None:
        raise HttpError(404, "the glossary has no dictionary for these languages")
    return glossary, dictionary


def _others(glossary: StoredGlossary, dictionary: Dictionary) -> tuple[Dictionary, ...]:
    return tuple(one for one in glossary.dictionaries if one.languages != dictionary.languages)


def _only_dictionary(glossary: StoredGlossary) -> Dictionary:
    if len(glossary.dictionaries) != 1:
        raise HttpError(400, "this glossary does not have exactly one pair of languages; use /v3/glossaries")
    return glossary.dictionaries[0]


def _tsv(dictionary: Dictionary) -> str:
    return "\n".join(f"{source}\t{target}" for source, target in dictionary.entries.items())


def _dictionary_info(one: Dictionary) -> DictionaryInfo:
    return DictionaryInfo(source_lang=one.source, target_lang=one.target, entry_count=len(one.entries))


def _info(glossary: StoredGlossary) -> GlossaryInfo:
    dictionary = structs.asdict(_dictionary_info(_only_dictionary(glossary)))
    return GlossaryInfo(
        glossary_id=glossary.id, name=glossary.name, creation_time=glossary.created, ready=True, **dictionary
    )


def _multilingual_info(glossary: StoredGlossary) -> MultilingualGlossaryInfo:
    dictionaries = list(map(_dictionary_info, glossary.dictionaries))
    return MultilingualGlossaryInfo(glossary.id, glossary.name, glossary.created, dictionaries)
