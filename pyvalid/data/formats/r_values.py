"""The values in an R data file, decoded only when they are asked for.

rdata parses the file. Its converter is not used: it stops at a function or a ``table`` anywhere in an object, fails on
a factor with names, and keeps only the last of a data frame's columns that share a name.
"""

import codecs
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
from rdata.conversion import convert_char
from rdata.parser import RObject, RObjectType

from pyvalid.data.formats.r_parser import parse
from pyvalid.support.errors import InputError

_NUMBERS = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL)


@dataclass(frozen=True, eq=False)
class RValue:
    """One R value. Whatever is absent is NULL, which is false and has no parts."""

    node: RObject | None
    encoding: str
    """Of the text that declares none."""

    @classmethod
    def read(cls, path: Path) -> "RValue":
        """The object in an ``.rds``, or the named objects of an ``.rda``."""
        parsed = parse(path)
        # Files from before R 3.6 name no encoding, and those from a C locale name one that their text may not keep to.
        native = codecs.lookup(parsed.extra.encoding or "ascii").name
        return cls(parsed.object, "utf-8" if native == "ascii" else native)

    def __bool__(self) -> bool:
        return self._type not in (RObjectType.NILVALUE, RObjectType.SYM)  # A slot holds a symbol in place of NULL.

    def at(self, *names: str) -> "RValue":
        """Follow attributes, which is what S4 slots are, and list items."""
        value = self
        for name in names:
            value = value._attributes.get(name) or dict(value.items()).get(name) or self._child(None)
        return value

    def items(self) -> list[tuple[str, "RValue"]]:
        """The names and values of a list or an environment. A name can be blank or repeated."""
        if self._type is RObjectType.ENV:
            buckets = [
                self._child(self._value.frame),
                *(each for _, each in self._child(self._value.hash_table).items()),
            ]
            return [pair for bucket in buckets for pair in bucket.items()]
        if self._type is RObjectType.VEC:
            names = self._attributes.get("names", self._child(None)).text() or [""] * len(self._value)
            return [(name or "", self._child(item)) for name, item in zip(names, self._value, strict=True)]
        pairs, rest = [], self
        while rest.node and rest._type is RObjectType.LIST:
            tag, (first, others) = self._child(rest.node.tag), rest._value
            pairs.append(((self._decoded(tag._value) or "") if tag.node else "", self._child(first)))
            rest = self._child(others)
        return pairs

    @cached_property
    def classes(self) -> list[str | None]:
        return self._attributes["class"].text() if "class" in self._attributes else []

    def text(self) -> list[str | None]:
        """A character vector, with None for NA. Empty for any other value."""
        return [*map(self._decoded, self._value)] if self._type is RObjectType.STR else []

    def numbers(self) -> np.ndarray | None:
        """A logical or numeric vector or array, with NaN for NA. None for any other value."""
        if self._type not in _NUMBERS:
            return None
        values = self._value.astype(float).filled(np.nan) if np.ma.isMaskedArray(self._value) else self._value
        return values.reshape(self._attributes["dim"]._value, order="F") if "dim" in self._attributes else values

    def column(self) -> Any:
        """A vector, factor or run-length code as a pandas array, with dates as text. None for any other value."""
        if "Rle" in self.classes:
            values = self.at("values").column()
            return None if values is None else values.repeat(self.at("lengths").numbers())
        if self._type is RObjectType.STR:
            return pd.array(self.text(), dtype=str)
        if self._type not in _NUMBERS:
            return None
        if "factor" in self.classes:
            levels = pd.array(self.at("levels").text(), dtype=str)
            labels = levels.take(np.ma.filled(self._value, 0) - 1, allow_fill=True)
            return pd.Categorical(labels, levels.dropna().unique(), ordered="ordered" in self.classes)
        if {"Date", "POSIXct"} & {*self.classes}:
            return self._dates()
        if "integer64" in self.classes:  # bit64 keeps them in the bits of doubles, with the least of them for NA.
            whole = np.asarray(self._value, np.float64).view(np.int64)
            return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)
        return pd.Series(self._value).array

    def _dates(self) -> Any:
        """R counts days or seconds from 1970. A time is given in its own zone, or else in UTC."""
        counted = pd.Series(self.numbers(), dtype=float) * (86_400 if "Date" in self.classes else 1)
        zone = next((name for name in self.at("tzone").text()[:1] if name in available_timezones()), "UTC")
        times = pd.to_datetime(counted.where(np.isfinite(counted)).round(), unit="s", utc=True).dt.tz_convert(zone)
        is_day = "Date" in self.classes or times.equals(times.dt.normalize())
        return pd.array(times.dt.strftime("%Y-%m-%d" if is_day else "%Y-%m-%d %H:%M:%S"), dtype=str)

    def frame(self) -> pd.DataFrame:
        """A data frame. A column that is not a plain vector becomes blank text."""
        items, rows = self.items(), self.at("row.names")
        columns = [value.column() for _, value in items]
        is_automatic = np.ma.isMaskedArray(rows._value)  # R stores 1:n as c(NA, -n).
        index = pd.RangeIndex(1, abs(rows._value[1]) + 1) if is_automatic else pd.Index(rows.column())
        plain = [column if column is not None and len(column) == len(index) else "" for column in columns]
        return pd.DataFrame(dict(enumerate(plain)), index=index).set_axis([name for name, _ in items], axis=1)

    @property
    def _type(self) -> RObjectType:
        return self.node.info.type if self.node else RObjectType.NILVALUE

    @property
    def _value(self) -> Any:
        return self.node.value if self.node else None

    @cached_property
    def _attributes(self) -> dict[str, "RValue"]:
        return dict(self._child(self.node.attributes).items()) if self.node else {}

    def _child(self, node: RObject | None) -> "RValue":
        return RValue(node and (node.referenced_object or node), self.encoding)

    def _decoded(self, characters: RObject) -> str | None:
        text = convert_char(characters, default_encoding=self.encoding)
        if isinstance(text, bytes):
            raise InputError(f"The name {text!r} is not {self.encoding} text. In R, apply enc2utf8() to the names.")
        return text
