"""`functools.cached_property` without its lock, as in Python 3.12.

In Python 3.11, all instances of a class share that lock. A worker that is forked while another thread holds it
would wait for it forever.
"""

import functools
from contextlib import nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        def __init__(self, function):
            super().__init__(function)
            self.lock = nullcontext()
