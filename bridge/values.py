"""Plain Python values to R objects and back. Only the worker imports this module, because it loads R."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from rpy2 import rinterface as ri


def to_r(value: Any) -> Any:
    """None is NULL, a mapping is a named list, and anything else a vector or array. Numbers become doubles."""
    if value is None:
        return ri.NULL
    if isinstance(value, Mapping):
        items = ri.ListSexpVector([to_r(item) for item in value.values()])
        items.names = ri.StrSexpVector(list(value))
        return items
    array = np.asarray(value)
    flat = array.ravel(order="F")
    vector: Any
    if array.dtype.kind in "UO":
        vector = ri.StrSexpVector(flat.tolist())
    elif array.dtype.kind == "b":
        vector = ri.BoolSexpVector(flat.tolist())
    else:
        vector = ri.FloatSexpVector.from_memoryview(np.ascontiguousarray(flat, dtype=float).data)
    if array.ndim > 1:
        vector.do_slot_assign("dim", ri.IntSexpVector(array.shape))
    return vector


def from_r(value: Any) -> Any:
    """A list is a dict or a list, text is a list of str, and numbers are a float array in which NA is NaN."""
    if value.typeof == ri.RTYPES.NILSXP:
        return None
    if value.typeof == ri.RTYPES.VECSXP:
        items = [from_r(item) for item in value]
        names = from_r(ri.baseenv["names"](value))
        return items if names is None else dict(zip(names, items, strict=True))
    if value.typeof == ri.RTYPES.STRSXP:
        return [item if isinstance(item, str) else None for item in ri.baseenv["enc2utf8"](value)]
    if value.typeof not in (ri.RTYPES.REALSXP, ri.RTYPES.INTSXP, ri.RTYPES.LGLSXP):
        raise TypeError(f"R returned a {value.rclass[0]}. Only vectors, arrays and lists of them cross the bridge.")
    doubles = ri.baseenv["as.double"](value)
    flat = np.array(doubles.memoryview() if len(doubles) else [], dtype=float)  # a copy: R owns the original
    flat[np.isnan(flat)] = np.nan  # R's NA is a signalling NaN, which makes NumPy warn
    shape = ri.baseenv["dim"](value)
    return flat if shape.typeof == ri.RTYPES.NILSXP else flat.reshape(tuple(shape), order="F")
