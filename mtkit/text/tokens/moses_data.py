"""The character classes and abbreviation lists that define Moses tokens, as sacremoses ships them."""

from collections.abc import Iterable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType

_CJK_SCRIPTS = {"zh": ["Han"], "ja": ["Hiragana", "Katakana", "Han"], "ko": ["Hangul"]}


@cache
def _module(name: str) -> ModuleType:
    """Import just one data module: importing the whole package takes as long as tokenising 200,000 lines."""
    package = find_spec("sacremoses")
    spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
    if not spec or not spec.loader:
        raise ModuleNotFoundError(f"No module named 'sacremoses.{name}'", name="sacremoses")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def characters(name: str) -> str:
    """The members of a Perl character class, such as IsAlpha."""
    return _module("_data_perluniprops").PERLUNIPROPS[name].replace("\n", "")


def extra_letters(language: str) -> str:
    """What the tokeniser counts as letters beyond IsAlpha."""
    indic = _module("indic")
    return "".join([*indic.VIRAMAS, *indic.NUKTAS, *map(characters, _CJK_SCRIPTS.get(language, []))])


def prefix_lines(language: str | None) -> list[str]:
    """The non-breaking prefix file of a language (English where Moses has none), or all of them for None."""
    files = _module("_data_nonbreaking_prefixes").NONBREAKING_PREFIXES
    if language is None:
        return "\n".join(files.values()).splitlines()
    return files.get(f"nonbreaking_prefix.{language}", files["nonbreaking_prefix.en"]).splitlines()


def read_prefixes(lines: Iterable[str]) -> tuple[set[str], set[str]]:
    """The abbreviations that always keep their full stop, and those that keep it before a number."""
    entries = {entry for line in lines if (entry := line.strip()) and not entry.startswith("#")}
    numeric = {entry.rpartition(" ")[0] for entry in entries if "#NUMERIC_ONLY#" in entry.split()[1:]}
    return entries - numeric, numeric
