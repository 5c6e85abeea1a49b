"""``convert``: a Fit to or from an R ``BASiCS_Chain`` saved as ``.rds``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from pyvalid.data.options import ReadOptions
from pyvalid.engines.convert import DRAWS
from pyvalid.engines.convert.from_r import read_chain
from pyvalid.engines.convert.to_r import write_chain
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike, check_target
from pyvalid.support.options import public


@public()
def convert(
    source: Fit | PathLike,
    out: PathLike | None = None,
    *,
    counts: Any = None,
    priors: Mapping[str, Any] | None = None,
    preset: str | None = None,
    contamination: float | None = None,
    draws: int | None = None,
    force: bool = False,
    **options: Unpack[ReadOptions],
) -> Fit:
    """Convert between a fit and a ``BASiCS_Chain``, in the direction that the file endings show.

    Parameters
    ----------
    source, out
        One is an ``.rds`` file, and the other a fit. Without ``out`` nothing is written.
    counts
        The counts that the chain was fitted to: anything that ``read_counts`` takes.
    priors, preset, contamination
        The chain's priors, where they were not BASiCS's defaults. They are given as to ``fit``.
    draws
        The most draws to write to an ``.rds``: 1,000 by default, and 0 for all.
    force
        Whether to replace ``out``.

    Returns
    -------
    Fit
        The fit that ``out`` holds.
    """
    from_r, to_r = (not isinstance(end, Fit | None) and Path(end).suffix.lower() == ".rds" for end in (source, out))
    if from_r == to_r:
        raise InputError("Exactly one of the two files must end in .rds. The other is a fit, such as FIT.nc.")
    target = None if out is None else check_target(out, force=force)
    reading = {"counts": counts, "priors": priors, "preset": preset, "contamination": contamination, **options}
    if isinstance(source, Fit) or to_r:
        for name in [name for name, value in reading.items() if value is not None]:
            raise InputError(f"`{name}` is only for reading an .rds. A fit holds its own counts and priors.")
        return write_chain(load_fit(source), target or "", draws=DRAWS if draws is None else draws, force=force)
    if draws is not None:
        raise InputError("`draws` is only for writing an .rds. Every draw of a chain is read.")
    if counts is None:
        raise InputError("A BASiCS_Chain does not hold its counts. Give the ones that it was fitted to, as `counts`.")
    fit = read_chain(source, **reading)
    if target is not None:
        fit.save(target, force=force)
    return fit
