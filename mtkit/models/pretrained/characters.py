"""Add characters that a pretrained vocabulary lacks to its tokenizer and to its model."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

NOISE = 0.3  # of an embedding table's standard deviation; it makes the new rows differ
_TOKEN_IDS = ("pad_token_id", "decoder_start_token_id", "forced_bos_token_id")  # that may follow the new rows


class Extension(NamedTuple):
    tokenizer: Any  # with the new characters
    ids: range  # of the new characters; tokens that had these ids or higher ones have moved up


def extend_tokenizer(tokenizer: Any, characters: Sequence[str]) -> Extension:
    """The characters become ordinary subwords. `add_tokens` would start a new word after each of them."""
    vocabulary = tokenizer.get_vocab()
    new = [character for character in characters if character not in vocabulary]
    if not new:
        return Extension(tokenizer, range(0))
    with tempfile.TemporaryDirectory() as scratch:
        extend = _extend_fast if tokenizer.is_fast else _extend_sentencepiece
        extended = extend(tokenizer, new, Path(scratch))
    first = extended.convert_tokens_to_ids(new[0])
    return Extension(extended, range(first, first + len(new)))


def _extend_fast(tokenizer: Any, new: list[str], scratch: Path) -> Any:
    tokenizer.save_pretrained(scratch)
    file, vocabulary = scratch / "tokenizer.json", tokenizer.get_vocab()
    stored = json.loads(file.read_bytes())
    # Added tokens are numbered from the end of the subwords, so they must become subwords to keep their ids.
    tokens = [*sorted(vocabulary, key=vocabulary.get), *new]
    subwords = stored["model"]["vocab"]
    if stored["model"]["type"] == "Unigram":
        lowest = min(score for _, score in subwords)
        known = {token for token, _ in subwords}
        subwords += [[token, lowest] for token in tokens if token not in known]
    else:
        subwords |= {token: index for index, token in enumerate(tokens)}
    file.write_text(json.dumps(stored))
    return type(tokenizer).from_pretrained(scratch)


def _extend_sentencepiece(tokenizer: Any, new: list[str], scratch: Path) -> Any:
    """SentencePiece returns an unknown character as it is, so only the table of ids has to change."""
    tokens = sorted(tokenizer.encoder, key=tokenizer.encoder.get)
    end = len(tokens) - 1 if tokens[-1] == "<pad>" else len(tokens)  # CTranslate2 needs OPUS-MT's <pad> last
    tokens[end:end] = new
    file = scratch / "vocab.json"
    file.write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    if hasattr(tokenizer, "spm_target"):
        languages = {"source_lang": tokenizer.source_lang, "target_lang": tokenizer.target_lang}
        return type(tokenizer)(*tokenizer.spm_files, str(file), **languages)
    options = {"language_codes": tokenizer.language_codes, "num_madeup_words": tokenizer.num_madeup_words}
    return type(tokenizer)(str(file), tokenizer.spm_file, **options)


def embedding_tables(model: Any) -> dict[str, nn.Parameter]:
    """The weights with a row for each token, by name. Tied ones come once."""
    layers = model.get_input_embeddings(), model.get_encoder().embed_tokens, model.get_decoder().embed_tokens
    tables = [layer.weight for layer in (*layers, model.get_output_embeddings())]
    return {name: weight for name, weight in model.named_parameters() if any(weight is table for table in tables)}


def extend_model(model: Any, extension: Extension) -> None:
    """New rows start near the unknown token's, which replaced these characters in pretraining."""
    ids, unknown = extension.ids, extension.tokenizer.unk_token_id
    if not ids:
        return

    def inserted(table: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([table[: ids.start], rows, table[ids.start :]])

    def moved(index: Any) -> Any:
        return index + len(ids) if isinstance(index, int) and index >= ids.start else index

    # `resize_token_embeddings` can only append, and treats every T5 as if its output layer were tied.
    generator = torch.Generator().manual_seed(0)  # the same rows in every process
    for table in embedding_tables(model).values():
        noise = NOISE * table.data.std() * torch.randn(len(ids), table.shape[1], generator=generator)
        table.data = inserted(table.data, table.data[unknown] + noise)
    for layer in model.modules():
        if isinstance(layer, nn.Embedding):
            layer.num_embeddings, layer.padding_idx = len(layer.weight), moved(layer.padding_idx)
    if hasattr(model, "final_logits_bias"):
        bias = model.final_logits_bias[0]
        model.final_logits_bias = inserted(bias, bias[unknown].repeat(len(ids)))[None]
    model.config.vocab_size += len(ids)
    if hasattr(model.config, "decoder_vocab_size"):
        model.config.decoder_vocab_size = model.config.vocab_size
    for config in (model.config, model.generation_config):
        for name in _TOKEN_IDS:
            if getattr(config, name, None) is not None:
                setattr(config, name, moved(getattr(config, name)))
    if banned := model.generation_config.bad_words_ids:
        model.generation_config.bad_words_ids = [list(map(moved, word)) for word in banned]
