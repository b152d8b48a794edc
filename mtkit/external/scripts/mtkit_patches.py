"""Let fairseq and OpenNMT-py be imported on Python 3.11, with only the packages that training needs."""

from __future__ import annotations

import dataclasses
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from typing import Any

_stock_dataclass = dataclasses.dataclass


def _dataclass(cls: type | None = None, /, **options: Any) -> Any:
    """fairseq and Hydra use config objects as defaults, which Python 3.11 allows only if they can be hashed."""
    if cls is None:
        return lambda later: _dataclass(later, **options)
    made: Any = _stock_dataclass(cls, **options)
    if made.__hash__ is None and made.__module__.partition(".")[0] in ("fairseq", "hydra"):
        made.__hash__ = object.__hash__
    return made


if find_spec("fairseq"):
    dataclasses.dataclass = _dataclass

if find_spec("onmt"):
    # OpenNMT-py imports these on start-up, but only its `terminology` and `clean` transforms call them.
    for _name in ("spacy", "fasttext"):
        if not find_spec(_name):
            sys.modules[_name] = module_from_spec(ModuleSpec(_name, None))
