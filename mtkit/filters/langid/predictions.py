"""The result type of every language identifier."""

from typing import NamedTuple

import numpy as np


class Predictions(NamedTuple):
    """Arrays with one item for each line."""

    best: np.ndarray  # an index into the identifier's labels, or -1 for a line with no words
    confidence: np.ndarray  # in the best label, from 0 to 1
    foreign: np.ndarray  # is there strong evidence against all the expected labels?
