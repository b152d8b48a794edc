"""Learning a SentencePiece model from word counts."""

import io
import re
from collections import Counter
from collections.abc import Mapping

import sentencepiece

_UNFIT = re.compile(r"[\s\x00-\x1f\x7f-\x9f▁▅]")


def learn_spm(words: Mapping[str, int], vocab_size: int, kind: str) -> bytes:
    counts: Counter[str] = Counter()
    for word, count in words.items():
        counts[_UNFIT.sub("<unk>", word)] += count
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(f"{word}\t{count}" for word, count in counts.items()),
        input_format="tsv",
        model_writer=model,
        model_type=kind,
        vocab_size=vocab_size,
        hard_vocab_limit=False,
        byte_fallback=vocab_size >= 400,
        character_coverage=0.9999,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        pad_id=3,
        minloglevel=2,
        num_threads=1,
    )
    return model.getvalue()
