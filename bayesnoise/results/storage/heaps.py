"""A test of the global heaps, where HDF5 keeps text, for files that have no checksum.

HDF5 puts no checksum on a heap, and loops for ever where a wrong size leads it to an entry of zeros. The
layout is that of "Global Heap" in the HDF5 File Format Specification.
"""

import mmap
import struct
from typing import BinaryIO

_SIGNATURE = b"GCOL\x01\x00\x00\x00"
_HEADER = struct.Struct("<H6xQ")  # of an entry: its number and size. A heap's has its size in the same place.
_FREE_SPACE = 0  # the number of the last entry, whose size includes its header
_ALIGNMENT = 8


def check_heaps(stream: BinaryIO) -> None:
    """Refuse a file unless the entries of each heap fill it."""
    with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        end = 0
        while (start := content.find(_SIGNATURE, end)) >= 0:
            position = start + _HEADER.size
            if position > len(content):
                raise ValueError("A heap is cut short.")
            end = start + _HEADER.unpack_from(content, start)[1]
            while position + _HEADER.size <= end <= len(content):
                number, size = _HEADER.unpack_from(content, position)
                if number == _FREE_SPACE and position + size != end:
                    raise ValueError("The entries of a heap do not fill it.")
                position += size if number == _FREE_SPACE else _HEADER.size + size + -size % _ALIGNMENT
            if not position <= end <= len(content):
                raise ValueError("A heap or its entries reach too far.")
