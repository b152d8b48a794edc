"""The global settings of Transformers under which mtkit loads a model."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import transformers

from mtkit import host

_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"  # otherwise it asks the hub to convert old checkpoints


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Show only its errors, and progress bars only on a command's terminal. A host program gets its settings back."""
    with ExitStack() as undo:
        if _NO_CONVERSION not in os.environ:
            os.environ[_NO_CONVERSION] = "true"
            undo.callback(os.environ.pop, _NO_CONVERSION, None)
        for logger in (transformers.logging.get_logger(), logging.getLogger("sentence_transformers")):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        if transformers.logging.is_progress_bar_enabled() and not (host.is_command_line() and sys.stderr.isatty()):
            transformers.logging.disable_progress_bar()
            undo.callback(transformers.logging.enable_progress_bar)
        if host.is_command_line():
            undo.pop_all()
        yield
