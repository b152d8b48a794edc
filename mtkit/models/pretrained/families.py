"""For each model family, how to find its languages and how to select one."""

import re
from typing import Any

from mtkit.models.manifest import PretrainedSpec
from mtkit.text.languages import known_code

SpecFields = dict[str, Any]  # fields of a PretrainedSpec, and the language tokens under "tags"

ANY_SOURCE = "*"  # the key in `prompts` for a model whose prompt names only the target
# In the config.json of an export whose tokenizer has its prompt or tags built in, where `describe` cannot find them.
ONE_DIRECTION_EXPORT = "mtkit_export"
# MADLAD also has tags for scripts, regions and tasks, such as <2Latn>, <2CA> and <2translate>.
_MADLAD_TAG = re.compile(r"<2([a-z]{2,3}(_[A-Z][a-z]{3})?(_[A-Z]{2})?)>")


def describe(model: Any, tokenizer: Any) -> PretrainedSpec:
    readers = {"marian": _opus_mt, "m2m_100": _m2m_or_nllb, "mbart": _mbart50, "t5": _t5}
    fields = readers[model.config.model_type](model.config, tokenizer)
    special = {*tokenizer.all_special_tokens, *fields.pop("tags", ())} - {tokenizer.unk_token}
    return PretrainedSpec(special_tokens=sorted(special), **fields)


def _opus_mt(config: Any, tokenizer: Any) -> SpecFields:
    sources, tags = _single(tokenizer.source_lang), tokenizer.supported_language_codes
    if not tags:
        return {"sources": sources, "targets": _single(tokenizer.target_lang)}
    return {"style": "target-tag", "sources": sources, "targets": sorted(tag[2:-2] for tag in tags), "tags": tags}


def _single(name: str | None) -> list[str]:
    """Groups such as "roa", "mul" and "ROMANCE" never have a two-letter code."""
    code = known_code(name or "")
    return [code] if code and len(code) == 2 else []


def _m2m_or_nllb(config: Any, tokenizer: Any) -> SpecFields:
    if hasattr(tokenizer, "lang_code_to_token"):
        style, tags = "m2m", tokenizer.lang_code_to_token
    else:
        style = "nllb-legacy" if tokenizer.legacy_behaviour else "nllb"
        tags = {tag: tag for tag in tokenizer.get_added_vocab() if re.fullmatch(r"[a-z]{3}_[A-Z][a-z]{3}", tag)}
    fields: SpecFields = {"style": style, "sources": sorted(tags), "targets": sorted(tags), "tags": tags.values()}
    # NLLB's subwords were learnt after Moses's punctuation normaliser, so they lack curly quotes and long dashes.
    return fields | {"normalize_punctuation": style != "m2m"}


def _mbart50(config: Any, tokenizer: Any) -> SpecFields:
    """Its language tokens have the same positions as NLLB's."""
    tags = sorted(tokenizer.lang_code_to_id)
    # Every checkpoint has all the tokens, so only its name shows that it translates only from or into English.
    sources = ["en_XX"] if "mbart-large-50-one-to-many" in config.name_or_path else tags
    targets = ["en_XX"] if "mbart-large-50-many-to-one" in config.name_or_path else tags
    return {"style": "nllb", "sources": sources, "targets": targets, "tags": tags}


def _t5(config: Any, tokenizer: Any) -> SpecFields:
    if tags := {found[1]: found[0] for found in map(_MADLAD_TAG.fullmatch, sorted(tokenizer.get_vocab())) if found}:
        return {"style": "prompt", "prompts": {ANY_SOURCE: tags}, "tags": tags.values()}
    prompts: dict[str, dict[str, str]] = {}
    for task, details in (getattr(config, "task_specific_params", None) or {}).items():
        if (pair := re.fullmatch(r"translation_(\w+)_to_(\w+)", task)) and "prefix" in details:
            prompts.setdefault(pair[1], {})[pair[2]] = details["prefix"]
    return {"style": "prompt", "sources": sorted(prompts), "prompts": prompts} if prompts else {}
