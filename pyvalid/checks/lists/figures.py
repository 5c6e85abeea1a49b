"""A study's figures beside those of NUTS and of BASiCS. Points on the diagonal agree."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyvalid.report import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def against_nuts(table: pd.DataFrame) -> "Figure":
    table = table[table["usable"]]
    figure, (change, width, prob) = style.panels(3)
    for axis, x, y in [(change, "nuts_change", "change"), (width, "shift", "width"), (prob, "nuts_prob", "prob")]:
        _scatter(axis, table, x, y, (table["off"] != "").to_numpy())
    change.set(xlabel="NUTS", ylabel="pyvalid", title="Change")
    width.set(xlabel="estimate less NUTS's, in sds", ylabel="width over NUTS's", title="Interval")
    prob.set(xlabel="NUTS", ylabel="pyvalid", title="prob")
    width.axhline(1, color=style.GREY, linewidth=0.8)
    for axis in (change, prob):
        axis.axline((0, 0), slope=1, color=style.GREY, linewidth=0.8)
    return figure


def against_basics(table: pd.DataFrame, sds: float) -> "Figure":
    figure, axes = style.panels(2)
    for axis, name in zip(axes, ("mu", "delta"), strict=True):
        own = table[table["usable"] & (table["parameter"] == name)]
        _scatter(axis, own, "basics", "pyvalid", (own["distance"].abs() > sds).to_numpy())
        axis.set(xlabel="BASiCS", ylabel="pyvalid", title=name)
        if len(own):
            axis.plot(*[own["basics"].agg(["min", "max"])] * 2, color=style.GREY, linewidth=0.8)
            style.log_axes(axis)
    return figure


def _scatter(axis: Any, table: pd.DataFrame, x: str, y: str, off: np.ndarray) -> None:
    looks = style.dots(len(table)) | {"color": style.BLUE}, style.crosses(len(table))
    for part, look in zip((table[~off], table[off]), looks, strict=True):
        style.named(axis.scatter(part[x], part[y], **look), part.index, part.get("symbol"))
