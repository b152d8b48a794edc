"""What callers pass to a Translator: text in its several forms, and search options as keywords."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from mtkit.arguments import check_type, only_strings
from mtkit.errors import DataError, UsageError
from mtkit.inference.options import SearchOptions
from mtkit.streams import Source

# The names that fairseq, Marian, CTranslate2 and Transformers use.
_ALIASES = {
    "beam_size": "beam",
    "num_beams": "beam",
    "lenpen": "length_penalty",
    "normalize": "length_penalty",
    "sampling": "sample",
    "do_sample": "sample",
    "sampling_topk": "top_k",
    "max_new_tokens": "max_length",
    "no_repeat_ngram_size": "no_repeat_ngram",
}
_LOAD_ARGUMENTS = (
    "source",
    "target",
    "device",
    "precision",
    "threads",
    "runtime",
    "glossary",
    "tm",
    "base_url",
    "prompt",
)


def as_lines(text: str | os.PathLike[str] | Iterable[str], argument: str) -> list[str]:
    """A string is one text, a `Path` is a file of lines, and any other iterable holds strings."""
    if isinstance(text, str):
        return [text]
    if isinstance(text, os.PathLike):
        return _read_lines(text)
    if not isinstance(text, Iterable) or isinstance(text, bytes | Mapping):
        raise UsageError(f"`{argument}` must be a string, a Path or an iterable of strings, not {type(text).__name__}")
    return only_strings(text, argument)


def search_options(keywords: Mapping[str, Any]) -> SearchOptions:
    """The options that these keyword arguments name."""
    annotations = {field.name: field.type for field in fields(SearchOptions) if field.name != "patience"}
    for name, value in keywords.items():
        if name in _LOAD_ARGUMENTS:
            raise UsageError(f"`{name}` is fixed when the model is loaded; pass it to mtkit.load")
        if name not in annotations:
            remedy = f"use `{_ALIASES[name]}`" if name in _ALIASES else f"choose from {', '.join(annotations)}"
            raise UsageError(f"there is no option `{name}`; {remedy}")
        check_type(name, value, annotations[name])
    options = SearchOptions(**keywords)
    check_sampling(options.sample, options.top_k, options.temperature)
    if options.max_length < 1:
        raise UsageError(f"`max_length` must be 1 or more, not {options.max_length}")
    return options


def check_sampling(sample: bool, top_k: int, temperature: float, beam: int = 1) -> None:
    """Refuse options that would have no effect."""
    if sample and beam > 1:
        raise UsageError("--sample draws one translation without a beam; drop --beam")
    if not sample and (top_k, temperature) != (SearchOptions.top_k, SearchOptions.temperature):
        raise UsageError("--top-k and --temperature apply to sampling; add --sample")


def _read_lines(file: os.PathLike[str]) -> list[str]:
    lines = []
    for block in Source(file, source_only=True).blocks(with_header=True):
        if block.columns > 1:
            raise DataError(f"{file} has {block.columns} columns; pass the strings of one column, from mtkit.read")
        lines += block.texts(0)
    return lines
