"""The types of the options for reading and filtering counts, which many public functions share."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from pyvalid.data.filters import filter_counts
from pyvalid.data.formats.delimited import TableSource
from pyvalid.data.opening import open_counts
from pyvalid.data.prepare import prepare_counts
from pyvalid.support.options import options_of


@options_of(open_counts)
class ReadOptions(TypedDict, total=False):
    spike_ins: TableSource | Mapping[str, float] | None
    spike_counts: Any
    ercc_table: TableSource | None
    ercc_mix: int | None
    ercc_dilution: float | None
    ercc_volume: float | None
    no_spikes: bool
    cell_table: TableSource | None
    batch: str | None
    where: Mapping[str, Any] | None
    layer: str | None
    transpose: bool | None
    round: bool
    keep: str | Sequence[str] | None
    leave_out: str | Sequence[str] | None


@options_of(filter_counts)
class FilterOptions(TypedDict, total=False):
    min_cells: int
    min_detected: float
    min_mean: float
    min_cell_counts: int
    filter_by: str | None


@options_of(prepare_counts)
class DataOptions(ReadOptions, FilterOptions, total=False):
    no_filter: bool
