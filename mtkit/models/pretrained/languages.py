"""From the user's language codes to the model's own, and to the tokens or prompt that ask for them."""

from collections.abc import Callable, Sequence

from mtkit.errors import UsageError
from mtkit.models.manifest import Manifest, PretrainedSpec
from mtkit.models.pretrained.families import ANY_SOURCE
from mtkit.models.tokens import PromptTemplate
from mtkit.text.languages import known_code, language_code

EOS_TOKEN = "</s>"
_STANDARD = {"pob": "pt-BR", "ns": "nso"}  # for codes of OPUS and M2M-100 that are not standard
# Models name these languages either as a whole or by their standard variety, and CLDR does not join the two.
_SAME = [{"no", "nb"}, {"ps", "pbt"}, {"qu", "quy"}, {"ff", "fuv"}, {"kok", "gom"}]
_SAME_SCRIPT = {"Hang": "Kore"}


def choose_languages(manifest: Manifest, source: str | None, target: str | None) -> tuple[str, str]:
    """The model's codes for this direction. The direction that it was fine-tuned on is the default."""
    source, target = _model_codes(manifest, source, target)
    return _STANDARD.get(source, source), _STANDARD.get(target, target)


def stated_directions(manifest: Manifest, sources: Sequence[str], targets: Sequence[str]) -> list[tuple[str, str]]:
    """All the model's directions. `sources` and `targets` are taken for a side whose languages it does not list."""
    spec = pretrained_spec(manifest)
    return [
        (_STANDARD.get(source, source), _STANDARD.get(target, target))
        for source in spec.sources or sources
        for target in _prompts(spec, source) or spec.targets or targets
    ]


def prompt_template(manifest: Manifest, split: Callable[[str], list[str]]) -> PromptTemplate:
    """The tokens that select the manifest's direction. `split` tokenises a text."""
    spec = pretrained_spec(manifest)
    if spec.style == "plain":
        return PromptTemplate(source_suffix=(EOS_TOKEN,))
    source, target = _model_codes(manifest, None, None)
    match spec.style:
        case "prompt":
            prompt = _prompts(spec, source)[target].strip()
            # SentencePiece puts a word boundary before MADLAD's tag, and the model was trained with it.
            pieces = ["▁", prompt] if prompt in spec.special_tokens else split(prompt)
            return PromptTemplate(tuple(pieces), (EOS_TOKEN,))
        case "target-tag":
            return PromptTemplate((f">>{target}<<",), (EOS_TOKEN,))
        case "m2m":
            return PromptTemplate((f"__{source}__",), (EOS_TOKEN,), (f"__{target}__",))
        case "nllb":
            return PromptTemplate((source,), (EOS_TOKEN,), (target,))
    return PromptTemplate((), (EOS_TOKEN, source), (target,))  # nllb-legacy


def pretrained_spec(manifest: Manifest) -> PretrainedSpec:
    assert isinstance(manifest.tokenizer, PretrainedSpec)
    return manifest.tokenizer


def _model_codes(manifest: Manifest, source: str | None, target: str | None) -> tuple[str, str]:
    spec = pretrained_spec(manifest)
    default_source, default_target = manifest.languages or (None, None)
    source = _choose("--from", source or default_source, spec.sources)
    targets = list(_prompts(spec, source)) or spec.targets
    if not targets and default_target:  # it has no target tags, so it writes the language it was fine-tuned on
        targets = [default_target]
    return source, _choose("--to", target or default_target, targets)


def _prompts(spec: PretrainedSpec, source: str) -> dict[str, str]:
    return spec.prompts.get(source) or spec.prompts.get(ANY_SOURCE, {})


def _choose(option: str, asked: str | None, codes: Sequence[str]) -> str:
    """The model's code for a language. A model that lists none accepts any."""
    if not codes:
        return language_code(asked) if asked and asked != "und" else "und"
    found = _matches(asked, codes, writing=option == "--to") if asked else codes
    if len(found) == 1:
        return found[0]
    if not asked:
        raise UsageError(f"this model has several languages; add {option} with one of {_listed(codes)}")
    if found:
        raise UsageError(f"{option} {asked} is ambiguous in this model; choose from {_listed(found)}")
    similar = [code for code in codes if known_code(code) == known_code(asked)]
    raise UsageError(f"this model has no {option} {asked}; choose from {_listed(similar or codes)}")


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
    if wanted.script or script != _script(language):  # stated, or implied as in zh-TW, so it must match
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
