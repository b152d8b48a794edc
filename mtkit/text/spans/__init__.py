"""What a translation must keep of its source: placeholders, tags and numbers. Also the tests for degenerate output."""

from mtkit.text.spans.agreement import REASONS, Kept, disagreements, kept_counts
from mtkit.text.spans.degenerate import is_cut_short, is_looping
from mtkit.text.spans.finder import Span, SpanFinder
from mtkit.text.spans.stand_ins import stand_in

__all__ = [
    "REASONS",
    "Kept",
    "Span",
    "SpanFinder",
    "disagreements",
    "is_cut_short",
    "is_looping",
    "kept_counts",
    "stand_in",
]
