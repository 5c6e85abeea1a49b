"""Records as named arrays and one JSON tree, which is how a checkpoint and a study's file both hold them.

The tree names each record's class. Only the classes that the expected type's own fields lead to can be built, so a
file never chooses what is imported.
"""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

_TREE = "tree"
UNSAVED = {"saved": False}
"""The metadata of a dataclass's field that is left out. It needs a default."""


def flatten(record: object) -> dict[str, NDArray]:
    arrays: dict[str, NDArray] = {}
    tree = json.dumps(_node(record, arrays))
    return arrays | {_TREE: np.frombuffer(tree.encode(), np.uint8)}


def _node(value: Any, arrays: dict[str, NDArray]) -> Any:
    """The tree of a value, whose arrays are added to those. A closure would keep them alive, in a cycle with itself."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays[name := f"array_{len(arrays)}"] = value
        return {"array": name}
    if names := _fields(type(value)):
        return {"record": [type(value).__name__, {name: _node(getattr(value, name), arrays) for name in names}]}
    for kind, (types, parts, _) in _CONTAINERS.items():
        if isinstance(value, types):
            return {kind: [_node(part, arrays) for part in parts(value)]}
    return value.item() if isinstance(value, np.generic) else value


def rebuild[Record](kind: type[Record], arrays: Mapping[str, NDArray]) -> Record:
    """The inverse of ``flatten``. A field that is not there takes its default."""
    classes = _reachable(kind, {})

    def value(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        ((what, parts),) = node.items()
        if what == "array":
            return arrays[parts]
        if what == "record":
            return classes[parts[0]](**{name: value(part) for name, part in parts[1].items()})
        return _CONTAINERS[what][2](*map(value, parts))

    return value(json.loads(arrays[_TREE].tobytes()))


def _fields(kind: Any) -> list[str]:
    if is_dataclass(kind):
        return [field.name for field in fields(kind) if field.metadata.get("saved", True)]
    return list(getattr(kind, "_fields", ()))


def _reachable(kind: Any, found: dict[str, type]) -> dict[str, type]:
    if isinstance(kind, type) and kind.__name__ not in found and (names := _fields(kind)):
        found[kind.__name__] = kind
        for name in names:
            _reachable(kind.__annotations__[name], found)
    for argument in get_args(kind):
        _reachable(argument, found)
    return found


def _table(index: pd.Index, columns: pd.Index, *values: NDArray) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(values)), index).set_axis(columns, axis=1)


# For each kind of container: its types, its parts, and how to make it from those.
_CONTAINERS: dict[str, tuple[Any, Any, Any]] = {
    "text": (np.ndarray, lambda array: [array.shape, *array.ravel()], lambda shape, *all: np.reshape(all, shape)),
    "list": (list, iter, lambda *items: list(items)),
    "tuple": (tuple, iter, lambda *items: items),
    "mapping": (Mapping, lambda mapping: mapping.items(), lambda *items: dict(items)),
    "sparse": (
        sparse.csr_array,
        lambda matrix: [(matrix.data, matrix.indices, matrix.indptr), matrix.shape],
        sparse.csr_array,
    ),
    "range": (pd.RangeIndex, lambda index: [index.start, index.stop, index.step], pd.RangeIndex),
    "index": (pd.Index, lambda index: [index.name, *index], lambda name, *items: pd.Index(items, name=name)),
    "series": (
        pd.Series,
        lambda series: [series.index, series.name, *series],
        lambda index, name, *items: pd.Series(items, index, name=name),
    ),
    "table": (
        pd.DataFrame,
        lambda table: [table.index, table.columns, *(c.to_numpy() for _, c in table.items())],
        _table,
    ),
}
