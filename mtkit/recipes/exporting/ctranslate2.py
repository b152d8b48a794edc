"""A folder with an 8-bit CTranslate2 model, its subwords, and a script that translates lines."""

import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mtkit.inference.options import SearchOptions
from mtkit.inference.stages.retrying import MAX_LENGTH_RATIO
from mtkit.models.pretrained.tokenizer import TOKENIZER
from mtkit.recipes.exporting import card, sentencepiece_model, text_rules
from mtkit.recipes.exporting.destination import write_json
from mtkit.recipes.exporting.model import ExportableModel
from mtkit.text import copied_case
from mtkit.text.casing import CasingModel

_SCRIPT = Path(__file__).parent / "template" / "translate.py"
_USAGE = """\
The script reads UTF-8 text, and writes one line for each line that it reads.

```sh
pip install -r requirements.txt
python translate.py < input.txt > output.txt
```

A Python program can call `Translator().translate(lines)` from `translate.py`. For a program in another language, \
`model/` is an ordinary CTranslate2 model with 8-bit weights. Put the `source_prefix` and the `source_suffix` of \
`settings.json` around the subwords of each sentence, pass its `target_prefix`, and add no other token. \
If its `lowercase` is true, put each sentence into lower case first."""


def write(model: ExportableModel, folder: Path) -> None:
    model.copy_as_int8(folder / "model")
    subword_library = _write_subwords(model, folder)
    write_json(folder / "settings.json", _settings(model))
    shutil.copyfile(_SCRIPT, folder / "translate.py")
    if model.manifest.config.lowercase:
        shutil.copyfile(copied_case.__file__, folder / "copied_case.py")
    requirements = f"ctranslate2>={version('ctranslate2')},<5\n{subword_library}\n"
    (folder / "requirements.txt").write_text(requirements, encoding="ascii")
    card.write(model, folder, _USAGE, (), library="ctranslate2")


def _write_subwords(model: ExportableModel, folder: Path) -> str:
    """Return the name of the library that reads them."""
    if file := model.sentencepiece_file:
        (folder / "sentencepiece.model").write_bytes(sentencepiece_model.read(file).SerializeToString())
        return "sentencepiece"
    if model.pretrained:
        shutil.copyfile(model.folder.preprocessing / TOKENIZER, folder / "tokenizer.json")
        return "tokenizers"
    shutil.copyfile(model.folder.preprocessing / "subwords.codes", folder / "bpe.codes")
    return "subword-nmt"


def _settings(model: ExportableModel) -> dict[str, Any]:
    source, target = model.languages
    replacements = text_rules.source_replacements(model)
    # A vocabulary without capitals has a rule for each capital, but the script needs capitals to split sentences.
    capitals = {old for old, new in replacements.items() if old != new == old.lower()}
    return {
        "source_language": source,
        "target_language": target,
        **model.template._asdict(),
        "beam_size": model.beam,
        "length_penalty": SearchOptions.length_penalty,
        "max_source_length": model.manifest.max_source_length,
        "max_output_length": model.manifest.max_output_length,
        "max_length_ratio": MAX_LENGTH_RATIO,
        "special_tokens": model.special_tokens,
        "added_characters": model.pretrained.added_characters if model.pretrained else [],
        "no_break_spaces": text_rules.no_break_spaces(model),
        "ordinal_stops": text_rules.has_ordinal_stops(source),
        "abbreviations": text_rules.abbreviations(source),
        "replacements": {old: new for old, new in replacements.items() if old not in capitals},
        "lowercase": model.manifest.config.lowercase or "A" in capitals,
        "cased_words": _cased_words(model),
    }


def _cased_words(model: ExportableModel) -> list[str] | None:
    """The forms that the source's truecaser knows, the most frequent first."""
    steps = model.steps
    if not steps or not steps.truecase:
        return None
    slot = steps.spoken.index(model.languages[0]) if steps.spoken else 0
    counts = CasingModel.load(model.folder.preprocessing / f"truecase.{slot}").counts
    return sorted(counts, key=counts.__getitem__, reverse=True)
