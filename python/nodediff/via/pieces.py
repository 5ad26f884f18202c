"""Where the weights lie in a model's files. Cut there, a weight gives the same pieces in whichever model holds it."""

import mmap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

# Smaller weights cost less to send again than to name.
LEAST_BYTES = 1024

# The fields of onnx.proto that lead to tensors, by their numbers.
_HOLDS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_EXTERNAL_DATA = 13


def contents_of(path: Path) -> memoryview:
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if path.stat().st_size else b"")


def cuts_in(model: Path) -> dict[str, set[int]]:
    """For the model's file and each file of external data, by its path from the model's folder: the offsets at which
    a weight starts or ends."""
    data = contents_of(model)
    cuts: dict[str, set[int]] = {model.name: set()}

    def visit(kind: str, start: int, end: int) -> None:
        external = {}
        for number, first, last in _fields(data, start, end):
            if kind != "tensor":
                if number in _HOLDS[kind]:
                    visit(_HOLDS[kind][number], first, last)
            elif number == _EXTERNAL_DATA:
                entry = {n: bytes(data[a:b]).decode(errors="surrogateescape") for n, a, b in _fields(data, first, last)}
                external[entry.get(1, "")] = entry.get(2, "")
            elif last - first >= LEAST_BYTES:
                cuts[model.name] |= {first, last}
        location = PurePosixPath(external.get("location", ""))
        # Nothing outside the model's folder leaves this machine.
        if location.parts and not location.is_absolute() and ".." not in location.parts:
            offset = int(external.get("offset", 0))
            cuts.setdefault(str(location), set()).update((offset, offset + int(external.get("length", 0))))

    # What is no ONNX is for the executor to refuse.
    with suppress(IndexError, ValueError):
        visit("model", 0, len(data))
    return {name: offsets for name, offsets in cuts.items() if (model.parent / name).is_file()}


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[at]
        value, shift, at = value | (byte & 0x7F) << shift, shift + 7, at + 1
        if byte < 0x80:
            return value, at


def _fields(data: memoryview, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The number, start and end of each field of a message that has a length."""
    while at < end:
        tag, at = _varint(data, at)
        if tag & 7 in (1, 5):
            at += 8 if tag & 7 == 1 else 4
        elif tag & 7 in (0, 2):
            value, at = _varint(data, at)
            if tag & 7 == 2:
                yield tag >> 3, at, at + value
                at += value
        else:
            raise ValueError("not a message of Protocol Buffers")
