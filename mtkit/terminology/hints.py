"""How a target term or a fuzzy match is written into a model's source, in training and in translation alike.

Trained models depend on these forms, so they must never change.
"""

from mtkit.text.spans import SpanFinder, mask_token

TERMS, FUZZY_MATCHES = "terms", "fuzzy_matches"  # as a model's manifest names them
MATCH_SEPARATOR = " || "

_HIDDEN_KINDS = ("tag", "icu", "accelerator", "emoji")  # a model does not see these in its source either
_FINDER = SpanFinder()


def term_hint(source_term: str, target_term: str) -> str:
    """It stands in place of the source term (Dinu et al., 2019)."""
    return f"[[ {source_term} | {target_term} ]]"


def match_hint(source: str, target: str) -> str:
    """It follows the source (Bulté and Tezcan, 2019): the match's target, with mask tokens for its spans."""
    shown = [span.text for span in _FINDER.find(source) if span.kind not in _HIDDEN_KINDS]
    parts, position = [], 0
    for span in _FINDER.find(target):
        parts.append(target[position : span.start])
        position = span.end
        if span.text in shown:
            index = shown.index(span.text)
            parts.append(mask_token(index))
            shown[index] = ""
        elif span.kind not in _HIDDEN_KINDS:
            parts.append(span.text)
    return MATCH_SEPARATOR + "".join(parts) + target[position:]
