"""Features from rules: those of `check` on placeholders, tags and numbers, and that of `clean` on mojibake."""

import numpy as np

from mtkit.filters import mojibake
from mtkit.filters.check import span_disagreements
from mtkit.filters.measure import Measures
from mtkit.streams import Block
from mtkit.text import spans

RULES = (*spans.REASONS, "mojibake")
_REPLACEMENT_CHARACTER = "\ufffd"


def rule_features(block: Block) -> np.ndarray:
    """A row for each record, with -1 for each rule that it breaks. As in all features, higher is better."""
    measures = Measures(block)
    features = np.zeros((len(block), len(RULES)), np.float32)
    for record, reason in span_disagreements(measures):
        features[record, RULES.index(reason)] = -1
    replaced = measures.offsets[measures.points == ord(_REPLACEMENT_CHARACTER)]
    for cell in block.cells_at(np.concatenate((mojibake.candidates(measures), replaced))).tolist():
        text = block.cell_text(cell)
        if _REPLACEMENT_CHARACTER in text or mojibake.repair(text) != text:
            features[cell // 2, RULES.index("mojibake")] = -1
    return features
