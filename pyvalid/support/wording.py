"""Numbers in sentences."""

from typing import SupportsInt


def amount(number: SupportsInt, thing: str) -> str:
    """'1 gene' or '1,200 genes'."""
    return f"{int(number):,} {thing}{'' if number == 1 else 's'}"
