"""Records in and out: blocks, readers, writers, the ordered parallel map, and accounting."""

from mtkit.streams.block import Block
from mtkit.streams.parallel import Workers, ordered_map
from mtkit.streams.report import Report
from mtkit.streams.runner import apply, run
from mtkit.streams.shipping import ShippedFiles
from mtkit.streams.sink import Sink
from mtkit.streams.source import Source
from mtkit.streams.step import Filter, Outcome, Step, Transform

__all__ = [
    "Block",
    "Filter",
    "Outcome",
    "Report",
    "ShippedFiles",
    "Sink",
    "Source",
    "Step",
    "Transform",
    "Workers",
    "apply",
    "ordered_map",
    "run",
]
