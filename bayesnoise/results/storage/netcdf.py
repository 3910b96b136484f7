"""The bytes of a saved fit: a netCDF-4 file, and after its end a checksum of all of it.

HDF5, the library under netCDF, can crash when a write fails and hang on a damaged file. So it writes only to
memory, and it sees a file only after the checksum has been tested.
"""

import hashlib
import io
import os
from collections.abc import Mapping
from typing import Any, BinaryIO, Self

import numpy as np

from bayesnoise._version import __version__

from .heaps import check_heaps

MAX_BYTES = 8_000_000_000
_MARK = b"\nbayesnoise sha256 "
_TRAILER_BYTES = len(_MARK) + 2 * hashlib.sha256().digest_size
_FORMAT_WITHOUT_CHECKSUM = 1
_BYTES_AT_ONCE = 1 << 20


class ChecksumError(ValueError):
    """The file is not as it was written."""


def check_size(what: str, size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"{what} takes {size / 1e6:,.0f} MB, and the limit for a saved fit is {MAX_BYTES / 1e6:,.0f} MB; "
            "fit with fewer rows or draws."
        )


def write(version: int, structure: str, arrays: Mapping[str, np.ndarray]) -> bytes:
    import xarray as xr

    attrs = {"bayesnoise_format": version, "bayesnoise_version": __version__, "structure": structure}
    variables = {
        name: ([f"{name}.{axis}" for axis in range(each.ndim)], each) for name, each in arrays.items()
    }
    buffer = io.BytesIO()
    encoding = {name: {"_FillValue": None} for name in arrays}
    xr.Dataset(variables, attrs=attrs).to_netcdf(buffer, engine="h5netcdf", encoding=encoding)
    digest = _digest(buffer, buffer.seek(0, os.SEEK_END))
    buffer.write(_MARK + digest)
    return buffer.getvalue()  # not a view, whose collection can crash Python 3.12


class Reader:
    def __init__(self, stream: BinaryIO) -> None:
        import h5py

        self._stream = stream
        self._size = stream.seek(0, os.SEEK_END)
        end = stream.seek(max(self._size - _TRAILER_BYTES, 0))
        trailer = stream.read()
        self._has_checksum = trailer.startswith(_MARK)
        if self._has_checksum and trailer != _MARK + _digest(stream, end):
            raise ChecksumError("The checksum does not match.")
        self._file = h5py.File(stream, "r")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def version(self) -> int:
        return int(np.asarray(self._file.attrs["bayesnoise_format"]).item())

    def read(self) -> tuple[str, dict[str, np.ndarray]]:
        """Return the structure and the arrays, which may take no more memory than the file has bytes."""
        if not self._has_checksum:
            if self.version != _FORMAT_WITHOUT_CHECKSUM:
                raise ChecksumError("The checksum is missing.")
            check_heaps(self._stream)
        variables = {name: self._variable(name) for name in self._file}
        variables = {name: each for name, each in variables.items() if not each.is_scale}
        if sum(each.nbytes for each in variables.values()) > self._size:
            raise ValueError("The arrays are larger than the file.")
        return self._file.attrs["structure"], {name: _values(each) for name, each in variables.items()}

    def _variable(self, name: str) -> Any:
        """Open a variable, refusing all but plain numbers that are in this file.

        A link could lead to another file, and a filter could load a plug-in.
        """
        import h5py

        if not isinstance(self._file.get(name, getlink=True), h5py.HardLink):
            raise TypeError(f"{name} is a link.")
        variable = self._file[name]
        storage = variable.id.get_create_plist()
        filters = {storage.get_filter(i)[0] for i in range(storage.get_nfilters())}
        is_elsewhere = variable.external or variable.is_virtual
        if is_elsewhere or filters - {h5py.h5z.FILTER_FLETCHER32} or variable.dtype.kind not in "iuf":
            raise TypeError(f"{name} is not a plain array.")
        return variable


def _values(variable: Any) -> np.ndarray:
    """Read a variable's array. netCDF has no booleans, so xarray writes bytes with a `dtype` attribute."""
    return variable[()].astype(bool) if "dtype" in variable.attrs else variable[()]


def _digest(stream: BinaryIO, end: int) -> bytes:
    """Return the SHA-256, in hex, of the stream's bytes before `end`, and leave the stream at `end`."""
    stream.seek(0)
    digest = hashlib.sha256()
    for start in range(0, end, _BYTES_AT_ONCE):
        digest.update(stream.read(min(_BYTES_AT_ONCE, end - start)))
    return digest.hexdigest().encode()
