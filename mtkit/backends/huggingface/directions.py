"""From the user's language codes to the model's own, and to the tokens or prompt that ask for them."""

from collections.abc import Sequence
from dataclasses import replace

from mtkit.backends.decoding.search import Frame
from mtkit.backends.decoding.translator import Codec
from mtkit.backends.folder import ModelFolder
from mtkit.errors import UsageError
from mtkit.text.languages import known_code, language_code

END = "</s>"
_SAME = {"no": ["no", "nb"], "nb": ["no", "nb"]}  # models write Norwegian Bokmål either way


def directed(folder: ModelFolder, source: str | None, target: str | None) -> ModelFolder:
    """The same folder, with the model's codes for this direction as its languages."""
    settings = folder.manifest.settings
    tuned = settings.get("direction", (None, None))  # a fine-tuned model's own is the default
    source, target = source or tuned[0], target or tuned[1]
    source = _choose("--from", source, settings["sources"])
    targets = list(settings["prompts"][source]) if settings["prompts"] else settings["targets"]
    languages = [source, _choose("--to", target, targets)]
    return replace(folder, manifest=replace(folder.manifest, languages=languages))


def frame(folder: ModelFolder, codec: Codec) -> Frame:
    """What goes around each source, and what opens each output."""
    settings, (source, target) = folder.manifest.settings, folder.manifest.languages
    match settings["style"]:
        case "prompt":
            return Frame(tuple(codec.encode([settings["prompts"][source][target].strip()])[0]), (END,))
        case "target-tag":
            return Frame((f">>{target}<<",), (END,))
        case "m2m":
            return Frame((f"__{source}__",), (END,), (f"__{target}__",))
        case "nllb":
            return Frame((source,), (END,), (target,))
        case "nllb-legacy":
            return Frame((), (END, source), (target,))
    return Frame(after=(END,))


def _choose(option: str, asked: str | None, codes: Sequence[str]) -> str:
    """The model's code for a language. A model that lists none takes whatever it is given."""
    if not codes:
        return language_code(asked) if asked else "und"
    found = _matches(asked, codes) if asked else codes
    if len(found) == 1:
        return found[0]
    if not asked:
        raise UsageError(f"this model has several languages; add {option} with one of {_listed(codes)}")
    if found:
        raise UsageError(f"{option} {asked} is ambiguous in this model; choose from {_listed(found)}")
    alike = [code for code in codes if known_code(code) == known_code(asked)]
    raise UsageError(f"this model has no {option} {asked}; choose from {_listed(alike or codes)}")


def _matches(asked: str, codes: Sequence[str]) -> list[str]:
    if exact := [code for code in codes if code.lower().replace("_", "-") == asked.lower().replace("_", "-")]:
        return exact
    from langcodes import Language

    language, wanted = language_code(asked), Language.get(asked).prefer_macrolanguage()
    tags = {code: Language.get(code) for code in codes if known_code(code) in _SAME.get(language, [language])}
    if wanted.script:  # stated, so no other will do
        tags = {code: tag for code, tag in tags.items() if tag.script in (None, wanted.script)}
    # Then the usual script (Hant for zh-TW), and the region asked for or none.
    usual = wanted.maximize().script
    fit = {
        code: (tag.script == usual, tag.script is None, tag.territory == wanted.territory, tag.territory is None)
        for code, tag in tags.items()
    }
    return [code for code in fit if fit[code] == max(fit.values())]


def _listed(codes: Sequence[str]) -> str:
    more = f" and {len(codes) - 12} more, by any usual code such as fr or zh-TW" if len(codes) > 12 else ""
    return ", ".join(codes[:12]) + more
