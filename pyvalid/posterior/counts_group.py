"""Counts as a group of a fit's file. Tables are JSON, so that any name and any text survive."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from pyvalid.data.counts import Counts


def to_group(counts: Counts) -> xr.Dataset:
    """The matrix goes in as compressed sparse rows, in the narrowest types that hold it."""
    matrix = counts.matrix
    variables = {
        "data": ("entry", matrix.data.astype(np.min_scalar_type(matrix.data.max(initial=0)))),
        "indices": ("entry", matrix.indices.astype(np.min_scalar_type(len(counts.cells)))),
        "indptr": ("row_edge", matrix.indptr),
        "cell_batch": ("cell", counts.batch),
        "spike_counts": (("spike_in", "cell"), counts.spike_counts),
        "molecules": ("spike_in", counts.molecules.to_numpy()),
    }
    names = {"gene": counts.genes, "cell": counts.cells, "spike_in": counts.molecules.index}
    tables = _table_attrs("cell", counts.cell_table) | _table_attrs("gene", counts.gene_table)
    return xr.Dataset(
        variables,
        coords={dim: np.array(index, dtype=str) for dim, index in names.items()},
        attrs=tables | {"used_columns": json.dumps(sorted(counts.used_columns))},
    )


def from_group(group: xr.Dataset) -> Counts:
    """The inverse of ``to_group``, for any format."""
    parts = tuple(group[name].values.astype(np.int64) for name in ("data", "indices", "indptr"))
    counts = Counts.from_arrays(
        sparse.csr_array(parts, shape=(group.sizes["gene"], group.sizes["cell"])),
        genes=group["gene"].values.tolist(),
        cells=group["cell"].values.tolist(),
        batch=group["cell_batch"].values,
        spike_counts=group["spike_counts"].values,
        molecules=pd.Series(group["molecules"].values, index=group["spike_in"].values),
        cell_table=_table("cell", group),
        gene_table=_table("gene", group),
    )
    return replace(counts, used_columns=frozenset(json.loads(group.attrs.get("used_columns", "[]"))))


def _table_attrs(dim: str, table: pd.DataFrame) -> dict[str, str]:
    columns = {str(name): column.tolist() for name, column in table.items()}
    levels = {
        str(name): {"categories": column.cat.categories.tolist(), "ordered": bool(column.cat.ordered)}
        for name, column in table.select_dtypes("category").items()
    }
    return {f"{dim}_table": json.dumps(columns, default=_plain), f"{dim}_levels": json.dumps(levels, default=_plain)}


def _plain(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_):
        return value.item()
    return None if value is pd.NA or value is pd.NaT else str(value)


def _table(dim: str, group: xr.Dataset) -> pd.DataFrame:
    """Format 1 has no levels, and no table of genes."""
    columns, levels = (json.loads(group.attrs.get(f"{dim}_{part}", "{}")) for part in ("table", "levels"))
    columns |= {name: pd.Categorical(columns[name], **kind) for name, kind in levels.items()}
    return pd.DataFrame(columns, index=range(group.sizes[dim]))
