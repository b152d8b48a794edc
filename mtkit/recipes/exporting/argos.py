"""A package for Argos Translate and LibreTranslate.

Argos only splits sentences, applies SentencePiece and calls CTranslate2. So everything else that the model needs is
built into those three parts.
"""

import re
from pathlib import Path

from mtkit.errors import UsageError, require
from mtkit.models.pretrained.languages import EOS_TOKEN
from mtkit.recipes.exporting import card, sentencepiece_model, text_rules
from mtkit.recipes.exporting.destination import write_json
from mtkit.recipes.exporting.model import UNKNOWN_LANGUAGE, ExportableModel, read_json
from mtkit.text.languages import language_code, script_code

ARGOS_VERSION = "1.11.0"  # its code is what this module follows
_TARGET_PREFIX = "<target-language>"  # Argos would not find a prefix with underscores in its output, to remove it
_USAGE = """\
Install the package, and then translate with Argos Translate or start LibreTranslate. Nothing is downloaded.

```python
import argostranslate.package
import argostranslate.translate

argostranslate.package.install_from_path("NAME.argosmodel")
print(argostranslate.translate.translate("Your text.", "{source}", "{target}"))
```"""
_LIMITS = (
    "Argos searches with a length penalty of 0.2, where mtkit uses 1, so it sometimes prefers a shorter translation.",
    "Argos turns each underscore of a translation into a space, and ends a translation after 256 subwords.",
)


def write(model: ExportableModel, folder: Path) -> None:
    _check(model)
    require("onnx", "export")
    from mtkit.recipes.exporting.argos_splitter import sentence_splitter

    source, target = map(_argos_code, model.languages)
    package = folder / f"translate-{source}_{target}"
    (package / "minisbd").mkdir(parents=True)
    (package / "minisbd" / "rules.onnx").write_bytes(sentence_splitter(model.languages[0]))
    (package / "sentencepiece.model").write_bytes(_subwords(model))
    _write_network(model, package / "model")
    metadata = {
        "package_version": "1.0",
        "argos_version": ARGOS_VERSION,
        "from_code": source,
        "from_name": card.language_name(model.languages[0]),
        "to_code": target,
        "to_name": card.language_name(model.languages[1]),
        "target_prefix": _TARGET_PREFIX if model.template.target_prefix else "",
    }
    write_json(package / "metadata.json", metadata)
    usage = _USAGE.format(source=source, target=target)
    if model.manifest.beam:
        usage += (
            f"\n\nThe model was made for a beam size of {model.beam}. Set `ARGOS_BEAM_SIZE={model.beam}` to use it."
        )
    card.write(model, package, usage, _LIMITS)


def _check(model: ExportableModel) -> None:
    steps, template = model.steps, model.template
    problems = {}
    if steps and steps.truecase:
        problems["truecase=false"] = "has no truecaser"
    if steps and steps.lowercase:
        problems["lowercase=false"] = "cannot restore the capitals of names"
    if steps and steps.subwords == "bpe":
        problems["subwords=spm-bpe"] = "applies BPE codes only to its own Moses tokens"
    if problems:
        raise model.refusal(f"Argos {' and '.join(problems.values())}", *problems)
    if len(template.source_prefix) > 1 or template.source_suffix not in ((), (EOS_TOKEN,)):
        problem = "its sources need a prompt or several tags, and Argos can add only one token"
    elif not model.sentencepiece_file:
        problem = "its tokenizer is not a SentencePiece model"
    elif UNKNOWN_LANGUAGE in model.languages:
        raise UsageError(f"{model.name} does not state its languages, and Argos needs them; add --from and --to")
    else:
        return
    raise UsageError(
        f"{model.name} cannot be exported for Argos, because {problem}; use --format ctranslate2, "
        "or export a student that `mtkit distill` has made from it"
    )


def _argos_code(tag: str) -> str:
    """Argos has plain language codes, and two of its own."""
    code = language_code(tag)
    if code == "zh" and script_code(tag) == "Hant":
        return "zt"
    return "pb" if re.fullmatch("pt[-_]br", tag.lower()) else code


def _subwords(model: ExportableModel) -> bytes:
    """The SentencePiece model, which also normalises sources and puts no-break spaces into translations."""
    assert model.sentencepiece_file
    proto = sentencepiece_model.read(model.sentencepiece_file)
    rules = text_rules.compositions(model) | text_rules.source_replacements(model)
    sentencepiece_model.add_rules(proto.normalizer_spec, rules)
    proto.normalizer_spec.remove_extra_whitespaces = True
    if spaces := text_rules.no_break_spaces_at_signs(model):
        # A piece that this SentencePiece model lacks is decoded with its word marker.
        spec, marked = proto.denormalizer_spec, {old.replace(" ", "▁"): new for old, new in spaces.items()}
        sentencepiece_model.add_rules(spec, spaces | marked)
        spec.add_dummy_prefix = spec.remove_extra_whitespaces = spec.escape_whitespaces = False
    return proto.SerializeToString()


def _write_network(model: ExportableModel, folder: Path) -> None:
    """Argos adds no token to a source, so CTranslate2 must add the EOS token, and the tag as its BOS token."""
    model.copy_as_int8(folder)
    config, template = read_json(folder / "config.json"), model.template
    if template.source_suffix:
        config["add_source_eos"] = True
    if template.source_prefix:
        config |= {"add_source_bos": True, "bos_token": template.source_prefix[0]}
    write_json(folder / "config.json", config)
    if template.target_prefix:
        file = folder / "shared_vocabulary.json"
        write_json(file, [_TARGET_PREFIX if token in template.target_prefix else token for token in read_json(file)])
