"""Ways to corrupt a file or a model folder. Containers are also corrupted inside, so that their own checks pass."""

import gzip
import io
import json
import os
import re
import zipfile

import numpy as np
import safetensors.numpy
from faults import stage

NUMBERS = [b"0", b"-1", b"1e999", b"nan", b"4294967296", b"9" * 20, b"9" * 5000, "²".encode(), b""]
FRAGMENTS = [
    *NUMBERS,
    b"\0",
    b"\xff",
    b"\t",
    b"\n",
    b"\r",
    b'"',
    b"<",
    b"&",
    b"\\",
    b"\xed\xa0\x80",
    b"\\ud800",
    b"&#0;",
]
FRAGMENTS += [b"\xff\xff\xff\x7f", b"\xff" * 8, b"\0" * 8, b"[" * 5000, b"<g>" * 2000, b" " * 20_000, b"\xef\xbb\xbf"]
VALUES = [None, True, False, 0, 1, 3, -1, 4096, 10**12, 10**400, 0.5, 1e308, float("nan"), "", "x", "\0", "\ud800"]
VALUES += ["a\nb", "../../outside", "../outside/secret", [], {}, [[]], [1, 2], ["en"], ["en", "../x"], {"a": None}]
VALUES += [[["en", "fr"], ["en", "../../outside"]], "lstm", "bpe", "phrase", "huggingface", "fairseq", "post"]
VALUES += ["ctranslate2", "numpy", "weights", "preprocessing", "words", "pretrained", "int8"]
MANIFEST_KEYS = ("settings", "config", "artifacts", "tokenizer")  # loading a model depends most on these
EXTREMES = [np.nan, np.inf, 3e38, -1, 2**31 - 1, 0]
NATIVE = ("model.bin", "subwords.model")  # without a checksum, these go to native libraries unchecked


def content(name, data, rng):
    inside = rng.random() < 0.7
    if inside and name.endswith(".gz"):
        return gzip.compress(plain(gzip.decompress(data), rng))
    if inside and name.endswith(".json"):
        return json.dumps(value(json.loads(data), rng)).encode()
    if inside and name.endswith(".jsonl"):
        lines = value(list(map(json.loads, data.splitlines())), rng, whole=False)
        return "".join(f"{json.dumps(line)}\n" for line in lines).encode()
    if inside and name.endswith(".safetensors"):
        return safetensors.numpy.save(arrays(safetensors.numpy.load(data), rng))
    if not (inside and data.startswith(b"PK")):
        return plain(data, rng)
    packed = io.BytesIO()
    if not name.endswith((".xlsx", ".docx")) and rng.random() < 0.7:
        np.savez(packed, **arrays(dict(np.load(io.BytesIO(data))), rng))
        return packed.getvalue()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(packed, "w") as new:
        chosen = rng.choice(old.namelist())
        for member in old.namelist():
            part = old.read(member)
            head = 128 if member.endswith(".npy") else len(part)
            new.writestr(member, plain(part[:head], rng) + part[head:] if member == chosen else part)
    return packed.getvalue()


def plain(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        room = len(data) if rng.random() < 0.7 else min(len(data), 100)  # headers matter most
        start, size, fragment = rng.randint(0, room), rng.choice([1, 1, 4, 30, 500]), rng.choice(FRAGMENTS)
        near = slice(start, start + size)
        match rng.randrange(9):
            case 0:
                del data[start:]
            case 1:
                del data[near]
            case 2:
                data[start:start] = fragment
            case 3:
                data[start : start + len(fragment)] = fragment
            case 4:
                offset = rng.randint(0, len(data))
                data[offset:offset] = data[near]
            case 5 | 6:
                if found := re.compile(rb"\d+|(?<==\")[^\"]*").search(bytes(data), start):
                    data[found.start() : found.end()] = rng.choice(NUMBERS)
            case _:
                data[start : start + 1] = rng.randbytes(1)
    return bytes(data)


def value(stored, rng, whole=True):
    """One value, at any depth, replaced or taken out."""
    if not (isinstance(stored, dict | list) and stored) or (whole and rng.random() < 0.1):
        return rng.choice(VALUES)
    keys = list(stored) if isinstance(stored, dict) else range(len(stored))
    preferred = [key for key in MANIFEST_KEYS if key in keys]
    key = rng.choice(preferred if preferred and rng.random() < 0.4 else keys)
    if rng.random() < 0.1:
        del stored[key]
    else:
        stored[key] = value(stored[key], rng)
    return stored


def arrays(named, rng):
    name = rng.choice(sorted(named))
    array = named.pop(name).copy()
    if array.dtype.names and rng.random() < 0.7:
        field = rng.choice(array.dtype.names)
        array[field][:: rng.choice([1, 7])] = np.array(rng.choice(EXTREMES)).astype(array[field].dtype)
        return named | {name: array}
    match rng.randrange(3 if array.dtype.names else 7):
        case 0:
            return named
        case 1:
            array = array[: rng.choice([0, 1, len(array) - 1])]
        case 2:
            array = rng.choice([array.T, array.ravel(), array[None], np.concatenate([array, array]), array.flat[0]])
        case 3:
            array = array.astype(rng.choice(["f2", "f8", "i1", "i8", "u8", "?"]))
        case _:
            extreme = np.array(rng.choice(EXTREMES)).astype(array.dtype)
            array.flat[rng.randrange(array.size) if rng.random() < 0.7 else slice(None)] = extreme
    return named | {name: np.array(array, order="C")}


def folder(path, outside, rng, sealed):
    """Corrupt one entry of a model folder, and say how."""
    manifest = path / "model.json"
    if not sealed:
        manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"checksums": {}}))
    files = [file for file in stage.files(path).values() if file.suffix != ".svg"]
    file = manifest if rng.random() < (0.6 if sealed else 0.2) else rng.choice(files)
    name = file.relative_to(path)
    if rng.random() < 0.85 and (sealed or file.name not in NATIVE):
        file.write_bytes(content(file.name, file.read_bytes(), rng))
        return f"{name} changed"
    file.unlink()
    swaps = {
        "missing": lambda: None,
        "empty": file.touch,
        "a folder": file.mkdir,
        "a pipe": lambda: os.mkfifo(file),
        "a link to itself": lambda: file.symlink_to(file.name),
        "a link out": lambda: file.symlink_to(outside / "secret"),
        "a link to a folder": lambda: file.symlink_to(outside),
    }
    swaps[how := rng.choice(list(swaps))]()
    return f"{name} is {how}"
