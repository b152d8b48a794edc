"""Read, quantise and write CTranslate2's model.bin.

CTranslate2's own Python code can only write this file, and only from a model that torch has loaded.
"""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mtkit.errors import DataError

BINARY_VERSION = 6
_DTYPES = ("float32", "int8", "int16", "int32", "float16")  # in the order of their ids in the file
_INT8_MAX = np.float32(127)


@dataclass
class Weights:
    architecture: str
    revision: int
    variables: dict[str, np.ndarray]
    aliases: dict[str, str]  # from a name to that of the variable which is stored in its place

    @classmethod
    def read(cls, path: Path) -> "Weights":
        try:
            with path.open("rb") as file:
                if (version := _read_number(file, "I")) != BINARY_VERSION:
                    raise ValueError(f"its version is {version}, not {BINARY_VERSION}")
                architecture, revision = _read_string(file), _read_number(file, "I")
                variables = {_read_string(file): _read_array(file) for _ in range(_read_number(file, "I"))}
                aliases = {_read_string(file): _read_string(file) for _ in range(_read_number(file, "I"))}
        except (ValueError, IndexError, struct.error) as error:
            raise DataError(f"cannot load {path} ({error}); copy or make the model again") from None
        return cls(architecture, revision, variables, aliases)

    def __contains__(self, name: str) -> bool:
        return name in self.variables or name in self.aliases

    def __getitem__(self, name: str) -> np.ndarray:
        """A variable, in float32 if it was quantised."""
        name = self.aliases.get(name, name)
        scale = self.variables.get(f"{name}_scale")
        return self.variables[name] if scale is None else self.variables[name] / scale.reshape(-1, 1)

    def quantize(self) -> None:
        """Round each row of each weight matrix to 8 bits, as CTranslate2 does when it loads a model for int8."""
        for name, matrix in list(self.variables.items()):
            if name.endswith("/weight") and matrix.ndim == 2 and matrix.dtype.kind == "f":
                maximum = np.abs(matrix).max(axis=1).astype(np.float32)
                maximum[maximum < _INT8_MAX / np.finfo(np.float32).max] = _INT8_MAX  # a row of zeros
                scale = self.variables[f"{name}_scale"] = _INT8_MAX / maximum
                self.variables[name] = np.rint(matrix * scale[:, None]).astype(np.int8)

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            file.write(struct.pack("<I", BINARY_VERSION) + _string(self.architecture))
            file.write(struct.pack("<II", self.revision, len(self.variables)))
            for name, array in sorted(self.variables.items()):
                dtype = _DTYPES.index(array.dtype.name)
                file.write(_string(name))
                file.write(struct.pack(f"<B{array.ndim}IBI", array.ndim, *array.shape, dtype, array.nbytes))
                file.write(array.tobytes())
            file.write(struct.pack("<I", len(self.aliases)))
            file.writelines(_string(alias) + _string(name) for alias, name in self.aliases.items())


def _read_number(file: BinaryIO, code: str) -> int:
    return struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0]


def _read_string(file: BinaryIO) -> str:
    return file.read(_read_number(file, "H"))[:-1].decode()


def _read_array(file: BinaryIO) -> np.ndarray:
    shape = [_read_number(file, "I") for _ in range(_read_number(file, "B"))]
    dtype = _DTYPES[_read_number(file, "B")]
    return np.frombuffer(file.read(_read_number(file, "I")), dtype).reshape(shape)


def _string(text: str) -> bytes:
    data = text.encode() + b"\0"
    return struct.pack("<H", len(data)) + data
