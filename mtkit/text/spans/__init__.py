"""What a translation must keep of its source: placeholders, tags and numbers."""

from mtkit.text.spans.agreement import REASONS, Kept, disagreements, kept_counts
from mtkit.text.spans.finder import Span, SpanFinder
from mtkit.text.spans.mask_tokens import mask_token

__all__ = [
    "REASONS",
    "Kept",
    "Span",
    "SpanFinder",
    "disagreements",
    "kept_counts",
    "mask_token",
]
