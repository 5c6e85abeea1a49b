"""``convert``: a Fit to or from an R ``BASiCS_Chain`` saved as ``.rds``."""

from pathlib import Path
from typing import Any

from pyvalid.engines.r.from_r import read_chain
from pyvalid.engines.r.to_r import DRAWS, write_chain
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike, check_target


def convert(source: Fit | PathLike, out: PathLike | None = None, *, force: bool = False, **options: Any) -> Fit:
    """Convert in the direction that the file endings show, and give the Fit that ``out`` holds.

    From an ``.rds``, give ``counts`` (anything that ``read_counts`` takes, with its options) and whichever of
    ``priors``, ``preset`` and ``contamination`` were not BASiCS's defaults. To an ``.rds``, ``draws`` is the most
    that are kept, 1,000 by default; 0 keeps them all.
    """
    from_r, to_r = (not isinstance(end, Fit | None) and Path(end).suffix.lower() == ".rds" for end in (source, out))
    if from_r == to_r:
        raise InputError("Exactly one of the two files must end in .rds. The other is a fit, such as FIT.nc.")
    if out is not None:
        check_target(out, force=force)
    if to_r:
        assert out is not None
        for name in options.keys() - {"draws"}:
            raise InputError(f"The option {name} is only for reading an .rds. A fit holds its own counts and priors.")
        return write_chain(load_fit(source), out, draws=options.get("draws", DRAWS), force=force)
    assert not isinstance(source, Fit)
    if "draws" in options:
        raise InputError("--draws is only for writing an .rds. Every draw of a chain is read.")
    if "counts" not in options:
        raise InputError("A BASiCS_Chain does not hold its counts. Give the ones that it was fitted to, with --counts.")
    fit = read_chain(source, **options)
    if out is not None:
        fit.save(out, force=force)
    return fit
