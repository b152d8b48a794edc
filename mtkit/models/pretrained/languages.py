"""From the user's language codes to the model's own, and to the tokens or prompt that ask for them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mtkit.errors import UsageError
from mtkit.inference.decoder import Codec
from mtkit.inference.runtimes.ctranslate2 import Frame
from mtkit.models.folder import ModelFolder
from mtkit.models.pretrained.families import ANY_SOURCE
from mtkit.text.languages import known_code, language_code

END = "</s>"
_STANDARD = {"pob": "pt-BR", "ns": "nso"}  # for codes that OPUS and M2M-100 made up
# Models name these languages either as a whole or by their standard variety, and CLDR does not join the two.
_SAME = [{"no", "nb"}, {"ps", "pbt"}, {"qu", "quy"}, {"ff", "fuv"}, {"kok", "gom"}]
_SAME_SCRIPT = {"Hang": "Kore"}


def directed(folder: ModelFolder, source: str | None, target: str | None) -> ModelFolder:
    """The same folder, with the model's codes for this direction as its languages."""
    languages = [_STANDARD.get(code, code) for code in _own_codes(folder.manifest.settings, source, target)]
    return replace(folder, manifest=replace(folder.manifest, languages=languages))


def frame(folder: ModelFolder, codec: Codec) -> Frame:
    """What goes around each source, and what opens each output."""
    settings = folder.manifest.settings
    if settings["style"] == "plain":
        return Frame(after=(END,))
    source, target = _own_codes(settings, *folder.manifest.languages)
    match settings["style"]:
        case "prompt":
            prompt = _prompts(settings, source)[target].strip()
            # SentencePiece puts a word boundary before MADLAD's tag, and the model was trained with it.
            pieces = ["▁", prompt] if prompt in settings["special_tokens"] else codec.encode([prompt])[0]
            return Frame(tuple(pieces), (END,))
        case "target-tag":
            return Frame((f">>{target}<<",), (END,))
        case "m2m":
            return Frame((f"__{source}__",), (END,), (f"__{target}__",))
        case "nllb":
            return Frame((source,), (END,), (target,))
    return Frame((), (END, source), (target,))  # nllb-legacy


def _own_codes(settings: Mapping[str, Any], source: str | None, target: str | None) -> tuple[str, str]:
    tuned = settings.get("direction", (None, None))  # a fine-tuned model's own is the default
    source = _choose("--from", source or tuned[0], settings["sources"])
    targets = list(_prompts(settings, source)) or settings["targets"]
    if not targets and tuned[1]:  # it cannot be told a target, so it writes the one that it was fine-tuned on
        targets = [tuned[1]]
    return source, _choose("--to", target or tuned[1], targets)


def _prompts(settings: Mapping[str, Any], source: str) -> dict[str, str]:
    return settings["prompts"].get(source) or settings["prompts"].get(ANY_SOURCE, {})


def _choose(option: str, asked: str | None, codes: Sequence[str]) -> str:
    """The model's code for a language. A model that lists none takes whatever it is given."""
    if not codes:
        return language_code(asked) if asked and asked != "und" else "und"
    found = _matches(asked, codes, writing=option == "--to") if asked else codes
    if len(found) == 1:
        return found[0]
    if not asked:
        raise UsageError(f"this model has several languages; add {option} with one of {_listed(codes)}")
    if found:
        raise UsageError(f"{option} {asked} is ambiguous in this model; choose from {_listed(found)}")
    alike = [code for code in codes if known_code(code) == known_code(asked)]
    raise UsageError(f"this model has no {option} {asked}; choose from {_listed(alike or codes)}")


def _matches(asked: str, codes: Sequence[str], writing: bool) -> list[str]:
    """The codes that fit best. A model may read a script that its code does not name, but writes only one."""
    if asked in codes:
        return [asked]
    from langcodes import Language

    def spelling(code: str) -> str:
        return _STANDARD.get(code, code).lower().replace("_", "-")

    # OPUS-MT has both pt_BR and pt_br, which mean the same.
    codes = list({spelling(code): code for code in sorted(codes, reverse=True)}.values())
    if exact := [code for code in codes if spelling(code) == spelling(asked)]:
        return exact
    asked = _STANDARD.get(asked, asked)
    language, wanted = language_code(asked), Language.get(asked)
    same = next((group for group in _SAME if language in group), {language})
    tags = {code: Language.get(spelling(code)) for code in codes if known_code(spelling(code)) in same}
    script = _script(asked)
    if wanted.script or script != _script(language):  # stated, or implied as in zh-TW, so no other will do
        tags = {code: tag for code, tag in tags.items() if _script(str(tag)) == script or not (writing or tag.script)}
    fit = {
        code: (
            _script(str(tag)) == script,
            tag.territory == wanted.territory,
            tag.territory is None,
            tag.script is not None,
            tag.language == wanted.language,
        )
        for code, tag in tags.items()
    }
    return sorted(code for code in fit if fit[code] == max(fit.values()))


def _script(code: str) -> str:
    """The script that a code names, or else the usual one for its language and region."""
    from langcodes import Language

    script = str(Language.get(code).prefer_macrolanguage().maximize().script)
    return _SAME_SCRIPT.get(script, script)


def _listed(codes: Sequence[str]) -> str:
    more = f" and {len(codes) - 12} more, by any usual code such as fr or zh-TW" if len(codes) > 12 else ""
    return ", ".join(codes[:12]) + more
