"""A folder for Hugging Face Transformers, which loads with its Auto classes and without remote code."""

from pathlib import Path
from typing import Any

from mtkit.errors import require
from mtkit.inference.options import SearchOptions
from mtkit.models.pretrained.families import ONE_DIRECTION_EXPORT
from mtkit.recipes.exporting import card, text_rules
from mtkit.recipes.exporting.destination import write_json
from mtkit.recipes.exporting.model import ExportableModel, read_json
from mtkit.recipes.exporting.transformers_network import write_network

_USAGE = """\
Give the model one sentence at a time, or a list of sentences. Its tokenizer and its generation settings already hold \
any prompt or language tag that it needs, so add none.

```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("FOLDER")
model = AutoModelForSeq2SeqLM.from_pretrained("FOLDER")
output = model.generate(**tokenizer(["Your sentence."], return_tensors="pt", padding=True))
print(tokenizer.batch_decode(output, skip_special_tokens=True))
```"""
_LIMITS = (
    "Transformers does not split a text into sentences, and the model may leave out all but the first.",
    "Transformers has its own beam search, and does not compute in 8 bits, so some translations differ from mtkit's.",
)


def write(model: ExportableModel, folder: Path) -> None:
    require("tokenizers", "export")
    from mtkit.recipes.exporting.transformers_tokenizer import write_tokenizer

    _check(model)
    if model.pretrained:
        vocabulary, has_own_tokenizer = _write_pretrained(model, folder)
    else:
        vocabulary, has_own_tokenizer = write_network(model, folder), False
    config = read_json(folder / "config.json")
    if not has_own_tokenizer:
        write_tokenizer(model, vocabulary, config["pad_token_id"], folder)
        write_json(folder / "config.json", config | {ONE_DIRECTION_EXPORT: True})
    write_json(folder / "generation_config.json", _generation_config(model, vocabulary, config))
    card.write(model, folder, _USAGE, _LIMITS, library="transformers")


def _check(model: ExportableModel) -> None:
    """Name all the settings that must change at once, as each try costs a training."""
    if model.steps is None:
        return
    problems = {}
    if model.manifest.config.positions == "rotary":
        problems["positions=sinusoidal"] = "rotary positions"
    if model.steps.truecase:
        problems["truecase=false"] = "a truecaser"
    if model.steps.lowercase:
        problems["lowercase=false"] = "a step that restores the capitals of names"
    if model.steps.subwords == "bpe":
        problems["subwords=spm-bpe"] = "subword-nmt's BPE with byte fallback"
    if problems:
        raise model.refusal(f"no translation class of Transformers has {' or '.join(problems.values())}", *problems)


def _write_pretrained(model: ExportableModel, folder: Path) -> tuple[dict[str, int], bool]:
    """Save the network in its own class. Return the vocabulary, and whether its own tokenizer was saved too."""
    require("torch", "pretrained")
    require("transformers", "pretrained")
    from mtkit.external.transformers_settings import quiet_transformers
    from mtkit.models.pretrained import conversion
    from mtkit.training.adapters.pretrained import location

    assert model.pretrained
    model.folder.verify(model.folder.weights)
    network, tokenizer = conversion.read(*location(model.folder))
    # The other tokenizers cannot add their prompt or tag themselves, or do not normalise as mtkit does.
    keeps_tokenizer = model.pretrained.style == "plain" and not text_rules.no_break_spaces(model)
    network.config.task_specific_params = None  # a pipeline would add T5's prompt a second time
    with quiet_transformers():
        network.save_pretrained(folder)
        if keeps_tokenizer:
            tokenizer.save_pretrained(folder)
    return tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {}), keeps_tokenizer


def _generation_config(model: ExportableModel, vocabulary: dict[str, int], config: dict[str, Any]) -> dict[str, Any]:
    ids = {name: config[name] for name in ("decoder_start_token_id", "eos_token_id", "pad_token_id")}
    if model.template.target_prefix:
        ids["forced_bos_token_id"] = vocabulary[model.template.target_prefix[0]]
    return ids | {
        "num_beams": model.beam,
        "length_penalty": SearchOptions.length_penalty,
        "early_stopping": False,  # with True, short hypotheses that end first can cut off the best one
        "max_length": model.manifest.max_output_length,
        "suppress_tokens": sorted({vocabulary["<unk>"], config["pad_token_id"]}),
        "renormalize_logits": True,
    }
