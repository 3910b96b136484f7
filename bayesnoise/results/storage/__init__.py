"""Saved fits. A fit becomes a tree (`schema`), then JSON and arrays (`tree`), then a file (`netcdf`).

Loading goes back the same way, and brings an older tree up to date on the way (`upgrades`). It builds only
the classes of the schema, from numbers and text, so it runs no code.
"""

import os
from dataclasses import replace
from pathlib import Path

from bayesnoise._util.files import check_destination, replacing
from bayesnoise.results.fit import Fit
from bayesnoise.results.fitted import Fitted

from . import netcdf
from .schema import FORMAT_VERSION, from_tree, to_tree
from .tree import pack, unpack
from .upgrades import upgrade

# What HDF5, JSON and our own classes raise when they are given nonsense.
_FAULTS = (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError, ArithmeticError)


def save(fit: Fitted, path: str | os.PathLike[str]) -> None:
    check_destination(Path(path))
    content = netcdf.write(FORMAT_VERSION, *pack(to_tree(fit)))
    netcdf.check_size("This fit", len(content))
    with replacing(Path(path)) as temporary:
        temporary.write_bytes(content)


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote, in this release or an earlier one. No code in the file is run."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no file {path}; check the name.")
    netcdf.check_size(str(path), Path(path).stat().st_size)
    version = None
    with Path(path).open("rb") as stream:
        try:
            with netcdf.Reader(stream) as file:
                version = file.version
                if version <= FORMAT_VERSION:
                    fit = _with_empty_cells(from_tree(upgrade(unpack(*file.read()), version)))
                    fit.predict(fit.layout.table.take(slice(1))).mean  # noqa: B018  (do the parts fit together?)
                    return Fit(fit)
        except _FAULTS as error:
            is_ours = version is not None or isinstance(error, netcdf.ChecksumError)
            fault = "is damaged" if is_ours else "is cut short, or is not a fit that bayesnoise saved"
            raise ValueError(f"{path} {fault}; copy it again, or fit and save anew.") from error
    raise ValueError(
        f"{path} has format {version}, newer than this release's {FORMAT_VERSION}; upgrade bayesnoise."
    )


def _with_empty_cells(fit: Fitted) -> Fitted:
    """Return the fit with its cells without data marked, which formats 1 and 2 did not do.

    The rows show those cells, unless the fit is an update.
    """
    if fit.carried:
        return fit
    layout = fit.layout
    mean, noise = (side.with_empty_cells(layout.table) for side in (layout.mean, layout.noise))
    return replace(fit, layout=replace(layout, mean=mean, noise=noise))
