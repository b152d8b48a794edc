"""A tokenizer.json that does all of a model's preprocessing: it normalises, splits, and adds the prompt or tags."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from mtkit.models.pretrained.languages import EOS_TOKEN
from mtkit.models.pretrained.tokenizer import TOKENIZER
from mtkit.recipes.exporting import sentencepiece_model, text_rules
from mtkit.recipes.exporting.destination import write_json
from mtkit.recipes.exporting.model import ExportableModel, read_json

_UNUSED_SCORE = -1000.0  # of a token that the source's SentencePiece model does not write


def write_tokenizer(model: ExportableModel, vocabulary: Mapping[str, int], pad_id: int, folder: Path) -> None:
    if model.sentencepiece_file:
        tokenizer = _from_sentencepiece(sentencepiece_model.read(model.sentencepiece_file), vocabulary)
    else:
        tokenizer = Tokenizer.from_file(str(model.folder.preprocessing / TOKENIZER))
        tokenizer.no_truncation()
        tokenizer.no_padding()
    own = [tokenizer.normalizer] if tokenizer.normalizer else []
    tokenizer.normalizer = normalizers.Sequence([*_normalizers(model), *own])
    tokenizer.decoder = _decoder(text_rules.no_break_spaces(model))
    tokenizer.post_processor = _template(model, vocabulary)
    tokenizer.add_special_tokens([token for token in model.special_tokens if token in vocabulary])
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",  # a family's own class would replace the template
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": model.manifest.config.max_length,
        "clean_up_tokenization_spaces": False,
        "split_special_tokens": True,  # a "</s>" in a source is text
        "unk_token": "<unk>",
        "eos_token": EOS_TOKEN,
        "pad_token": tokenizer.id_to_token(pad_id),
    }
    write_json(folder / "tokenizer_config.json", config)


def _from_sentencepiece(proto: Any, vocabulary: Mapping[str, int]) -> Any:
    """The same subwords, with the network's ids."""
    scores = {one.piece: one.score for one in proto.pieces if one.type == one.NORMAL and one.piece in vocabulary}
    has_bytes = proto.trainer_spec.byte_fallback
    if proto.trainer_spec.model_type == proto.trainer_spec.BPE:
        splits = ((piece[:n], piece[n:]) for piece in scores for n in range(1, len(piece)))
        merges = [(left, right) for left, right in splits if left in scores and right in scores]
        merges.sort(key=lambda merge: -scores["".join(merge)])
        subwords: Any = models.BPE(dict(vocabulary), merges, unk_token="<unk>", fuse_unk=True, byte_fallback=has_bytes)
    else:
        tokens = sorted(vocabulary, key=vocabulary.__getitem__)
        scored = [(token, scores.get(token, _UNUSED_SCORE)) for token in tokens]
        subwords = models.Unigram(scored, vocabulary["<unk>"], has_bytes)
    tokenizer = Tokenizer(subwords)
    # A unigram model could read the text "</s>" as that token, so such a text is cut after its first character.
    reserved = (_escape(token[1:]) for token in vocabulary if token.startswith("<") and token not in scores)
    cut = pre_tokenizers.Split(Regex(f"<(?={'|'.join(reserved)})"), "merged_with_previous")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), cut])
    if proto.normalizer_spec.precompiled_charsmap:
        tokenizer.normalizer = normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap)
    return tokenizer


def _normalizers(model: ExportableModel) -> list[Any]:
    replacements = text_rules.source_replacements(model)
    kept = [old for old, new in replacements.items() if old == new]
    patterns = defaultdict(list)  # by replacement, as each is one pass over the text
    for old in sorted(replacements.keys() - kept, key=lambda old: (-len(old), old)):
        exceptions = (context.partition(old) for context in kept if old in context)
        guards = (f"(?!(?<={_escape(before)}){_escape(old + after)})" for before, _, after in exceptions)
        patterns[len(old), replacements[old]].append("".join(guards) + _escape(old))
    steps = [normalizers.Replace(Regex("|".join(olds)), new) for (_, new), olds in patterns.items()]
    return [normalizers.NFC(), *steps, normalizers.Replace(Regex(r"\s{2,}"), " "), normalizers.Strip()]


def _escape(text: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


def _decoder(no_break_spaces: Mapping[str, str]) -> Any:
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    steps.append(decoders.Replace(Regex(r"\A +| +\z"), ""))
    return decoders.Sequence([*steps, *(decoders.Replace(Regex(old), new) for old, new in no_break_spaces.items())])


def _template(model: ExportableModel, vocabulary: Mapping[str, int]) -> Any:
    """The tokens around each source, with those that CTranslate2 would add itself."""
    config = read_json(model.artifact("int8") / "config.json")
    prefix, suffix = list(model.template.source_prefix), list(model.template.source_suffix)
    if config["add_source_bos"]:
        prefix.insert(0, config["bos_token"])
    if config["add_source_eos"]:
        suffix.append(config["eos_token"])
    parts = {name: tokens for name, tokens in (("prefix", prefix), ("suffix", suffix)) if tokens}
    return processors.TemplateProcessing(
        single=[name for name in ("prefix", "$A", "suffix") if name == "$A" or name in parts],
        special_tokens=[
            {"id": name, "ids": [vocabulary.get(token, vocabulary["<unk>"]) for token in tokens], "tokens": tokens}
            for name, tokens in parts.items()
        ],
    )
