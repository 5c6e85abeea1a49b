"""A quick refusal, in place of a slow death, for work that cannot fit in memory."""

import psutil

from pyvalid.errors import InputError

_USABLE_SHARE = 0.8


def require_memory(needed: float, work: str, advice: str) -> None:
    """Refuse ``work`` if it needs more bytes than this machine can spare."""
    if needed > _USABLE_SHARE * (total := psutil.virtual_memory().total):
        sizes = f"about {needed / 1e9:,.1f} GB of memory, and this machine has {total / 1e9:,.0f} GB"
        raise InputError(f"{work} would need {sizes}. {advice}")
