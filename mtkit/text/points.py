"""Text as an array of code points."""

import numpy as np
from numpy.typing import NDArray


def code_points(text: str) -> NDArray[np.uint32]:
    """Lone surrogates pass, and the array may be written to."""
    return np.array([text]).view(np.uint32)[: len(text)]
