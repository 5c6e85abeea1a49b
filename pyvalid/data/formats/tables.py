"""What the tables of counts share, whether they come as text, as a sheet or as a data frame."""

from collections.abc import Sequence

from pyvalid.data.formats.delimited import is_number
from pyvalid.data.rules.names import is_heading
from pyvalid.support.errors import InputError, some


def require_header(corner: str, names: Sequence[str], place: object) -> None:
    """Refuse a header that is really the first gene and its counts. Cells may be numbered, under a real heading."""
    if all(map(is_number, names)) and not is_heading(corner):
        raise InputError(
            f"{place} seems to have no header: it starts {some([corner, *names], 4)}. "
            "Add a first line with 'gene' and then the cells' names."
        )


def not_numbers(kind: str, names: Sequence[str]) -> tuple[str, ...]:
    """The note on the rows or columns of text, if there are any."""
    return (f"Left out the {kind} that are not counts: {some(names)}.",) if len(names) else ()
