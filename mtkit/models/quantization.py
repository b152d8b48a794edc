"""Rewrite a CTranslate2 model file with 8-bit weights. The library does this only while it converts a model."""

import struct
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from mtkit.streams.files import atomic

_FLOAT32, _INT8 = 0, 1  # CTranslate2's type ids


class _Variable(NamedTuple):
    name: bytes
    shape: tuple[int, ...]
    type_id: int
    data: bytes


def quantize(file: Path) -> None:
    """Store each float32 weight matrix of this model.bin as int8, with a scale for each row."""
    with file.open("rb") as model:
        header = model.read(4) + _packed_name(_read_name(model)) + model.read(4)  # version, class and revision
        variables = [_read_variable(model) for _ in range(_read_number(model, "I"))]
        aliases = model.read()  # an alias of a matrix also stands for its scale
    variables = [new for variable in variables for new in _quantized(variable)]
    with atomic(file) as draft, draft.open("wb") as model:
        model.write(header + struct.pack("I", len(variables)))
        for name, shape, type_id, data in variables:
            model.write(_packed_name(name) + struct.pack(f"=B{len(shape)}IBI", len(shape), *shape, type_id, len(data)))
            model.write(data)
        model.write(aliases)


def _quantized(variable: _Variable) -> list[_Variable]:
    name, shape, type_id, data = variable
    if not name.endswith(b"/weight") or len(shape) != 2 or type_id != _FLOAT32:
        return [variable]
    matrix = np.frombuffer(data, np.float32).reshape(shape)
    largest = np.abs(matrix).max(axis=1)
    largest[largest < 1e-30] = 127  # a row of zeros gets the scale 1
    scales = 127 / largest
    rounded = np.rint(matrix * scales[:, None]).astype(np.int8)
    return [
        _Variable(name, shape, _INT8, rounded.tobytes()),
        _Variable(name + b"_scale", shape[:1], _FLOAT32, scales.tobytes()),
    ]


def _read_variable(model: IO[bytes]) -> _Variable:
    name = _read_name(model)
    shape = tuple(_read_number(model, "I") for _ in range(_read_number(model, "B")))
    type_id = _read_number(model, "B")
    return _Variable(name, shape, type_id, model.read(_read_number(model, "I")))


def _read_number(model: IO[bytes], code: str) -> int:
    return struct.unpack(code, model.read(struct.calcsize(code)))[0]


def _read_name(model: IO[bytes]) -> bytes:
    return model.read(_read_number(model, "H")).removesuffix(b"\0")


def _packed_name(name: bytes) -> bytes:
    return struct.pack("H", len(name) + 1) + name + b"\0"
