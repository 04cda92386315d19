"""The first bytes of an HDF5 file, which say how long it is and whether a writer left it open.

The layout is that of superblock versions 2 and 3 in the HDF5 File Format Specification.
"""

import struct
from typing import NamedTuple, Self

SIGNATURE = b"\x89HDF\r\n\x1a\n"
SIZE = 48
WRITING = 1  # the flags of a file that is open for writing, but not in SWMR mode

_FIELDS = struct.Struct("<8s4B4Q")
_WORD = 0xFFFFFFFF


class Superblock(NamedTuple):
    signature: bytes
    version: int
    address_bytes: int
    length_bytes: int
    flags: int
    base: int
    extension: int
    end: int  # the file's length when it was last flushed
    root: int

    @classmethod
    def parse(cls, data: bytes) -> Self | None:
        """None for a damaged one, or one of a kind that labctl does not write."""
        if len(data) < SIZE or not data.startswith(SIGNATURE):
            return None
        block = cls(*_FIELDS.unpack_from(data))
        return block if block.packed() == data[:SIZE] else None

    def packed(self) -> bytes:
        fields = _FIELDS.pack(*self)
        return fields + struct.pack("<I", _checksum(fields))


def _checksum(data: bytes) -> int:
    """Bob Jenkins's lookup3 hash, which HDF5 uses and h5py does not offer."""

    def rotated(word: int, bits: int) -> int:
        return (word << bits | word >> 32 - bits) & _WORD

    state = [(0xDEADBEEF + len(data)) & _WORD] * 3
    for start in range(0, len(data), 12):
        words = struct.unpack("<3I", data[start : start + 12].ljust(12, b"\0"))
        state = [(old + new) & _WORD for old, new in zip(state, words, strict=True)]
        if start + 12 < len(data):
            for step, bits in enumerate((4, 6, 8, 16, 19, 4)):
                a, b, c = step % 3, (step + 1) % 3, (step + 2) % 3
                state[a] = ((state[a] - state[c]) & _WORD) ^ rotated(state[c], bits)
                state[c] = (state[c] + state[b]) & _WORD
    for step, bits in enumerate((14, 11, 25, 16, 4, 14, 24)):
        changed, other = (step + 2) % 3, state[(step + 1) % 3]
        state[changed] = ((state[changed] ^ other) - rotated(other, bits)) & _WORD
    return state[2]
