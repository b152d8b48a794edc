"""A test set, line for line."""

from typing import NamedTuple

from mtkit.errors import DataError
from mtkit.streams import Source


class ReferencePair(NamedTuple):
    source: str
    reference: str
    document: str = ""


def read_pairs(source: Source) -> list[ReferencePair]:
    """Sources, references and, in column 3, document ids."""
    pairs = []
    for block in source.blocks():
        for index, record in enumerate(block.records()):
            if "".join(record).strip() and not 2 <= len(record) <= block.columns:
                problem = "a source but no reference" if len(record) < 2 else "a stray tab"
                raise DataError(f"{block.location(index)}: {problem}; give source TAB reference, or two files")
            pairs.append(ReferencePair(*(text.strip() for text in (*record, "", "")[:3])))
    if not any(pair.source and pair.reference for pair in pairs):
        raise DataError(f"{source.name} holds no sentence with a reference; check the file")
    return pairs
