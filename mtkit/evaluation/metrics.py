"""BLEU and chrF of a corpus, with the tokeniser that suits its language."""

from collections.abc import Sequence
from typing import Literal

from sacrebleu.metrics import BLEU, CHRF

from mtkit.errors import DataError

TOKENIZER_BY_LANGUAGE = {
    **dict.fromkeys(["zh", "cmn", "yue", "wuu", "lzh"], "zh"),
    **dict.fromkeys(["ja", "ko", "th", "lo", "km", "my", "bo", "dz"], "char"),
}


def corpus_score(
    metric: Literal["bleu", "chrf"],
    hypotheses: Sequence[str],
    references: Sequence[str],
    language: str | None,
) -> float:
    """One score, from 0 to 100, of raw text against one reference for each line."""
    if len(hypotheses) != len(references) or not references:
        raise DataError(f"cannot score {len(hypotheses)} translations against {len(references)} references")
    tokenizer = TOKENIZER_BY_LANGUAGE.get(language or "", "13a")
    scorer = {"bleu": BLEU(tokenize=tokenizer, force=True), "chrf": CHRF()}[metric]
    return scorer.corpus_score(list(hypotheses), [list(references)]).score
