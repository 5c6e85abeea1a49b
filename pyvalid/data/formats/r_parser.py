"""Parsing an R data file, whatever else it carries beside the counts.

rdata does the parsing, but stops at a few kinds of value that fitted models, plots and scran's tables hold: compiled
functions, raw vectors, weak references and references to packages. None of them can be counts, so they are stepped
over here. Their layout is that of "R Internals", section 1.8, and of R's serialize.c.
"""

import bz2
import gzip
import lzma
import sys
from collections import defaultdict
from pathlib import Path
from typing import IO, Any

from rdata.parser import DEFAULT_ALTREP_MAP, RData, RObject, RObjectInfo, RObjectType, parse_file
from rdata.parser._xdr import ParserXDR

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
_ZSTD = b"\x28\xb5"
_LIST, _CALL, _BYTECODE, _WEAK_REFERENCE, _RAW = 2, 6, 21, 23, 24
_LIST_WITH_ATTRIBUTES, _CALL_WITH_ATTRIBUTES, _SHARED_AGAIN, _SHARED = 239, 240, 243, 244
_PERSISTENT, _PACKAGE, _BASE_NAMESPACE, _UNBOUND = 247, 248, 250, 252
_STEPPED_OVER = {_BYTECODE, _WEAK_REFERENCE, _RAW, _PERSISTENT, _PACKAGE, _BASE_NAMESPACE, _UNBOUND}
_HAS_ATTRIBUTES = 1 << 9
# Each item of a pairlist, and each environment inside another, is one level deeper.
_DEPTH = 200_000


def parse(path: Path) -> RData:
    """The object in an ``.rds``, or the pairlist of the objects in an ``.rda``."""
    # R 4.5 can wrap a list as it does a vector. A package's own compact vector can only be read by that package.
    known = {b"wrap_list": DEFAULT_ALTREP_MAP[b"wrap_real"], **DEFAULT_ALTREP_MAP}
    compact_forms = defaultdict(lambda: lambda state: (_null().info, None), known)
    with path.open("rb") as file:
        magic = file.read(2)
    if magic == _ZSTD:
        raise ValueError("it is compressed with zstd; use compress = 'gzip'")
    with _OPENERS.get(magic, open)(path, "rb") as file:
        header = file.readline(8)
        if (file.readline(8) if header.startswith(b"RDX") else header) != b"X\n":  # Only saved so on request.
            return parse_file(path, altrep_constructor_dict=compact_forms)
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _DEPTH))
        try:
            parsed = _Parser(file, compact_forms).parse_all()
        finally:
            sys.setrecursionlimit(limit)
        if file.read(1):  # Reaching the end also verifies the checksum.
            raise ValueError("it goes on after its object")
        return parsed


def _null() -> RObject:
    return RObject(RObjectInfo(RObjectType.NILVALUE, False, False, False, 0, 0), None, None)


class _Parser(ParserXDR):
    def __init__(self, file: IO[bytes], compact_forms: Any) -> None:
        super().__init__(memoryview(b""), expand_altrep=True, altrep_constructor_dict=compact_forms)
        self.file: Any = file
        self.references: list[RObject] = []
        self.handed_back: list[int] = []

    def parse_string(self, length: int) -> bytes:
        if len(found := self.file.read(length)) != length:
            raise EOFError("it is cut short")
        return found

    def parse_int(self) -> int:
        return self.handed_back.pop() if self.handed_back else int.from_bytes(self.parse_string(4), signed=True)

    def parse_R_object(
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: Any = None
    ) -> RObject:
        flags = self.parse_int()
        if (kind := flags & 0xFF) not in _STEPPED_OVER:
            self.handed_back.append(flags)
            return super().parse_R_object(self.references)
        if kind == _BYTECODE:
            self.parse_int()  # The number of calls that are shared.
            self._skip_bytecode()
        elif kind == _RAW:
            self.parse_string(self.parse_int())
        elif kind in (_PERSISTENT, _PACKAGE):
            self.parse_int()  # Always zero.
            for _ in range(self.parse_int()):
                self.parse_R_object()
        if kind in (_WEAK_REFERENCE, _PERSISTENT, _PACKAGE):  # Later references are numbered as if it were kept.
            self.references.append(_null())
        if kind in (_BYTECODE, _RAW, _WEAK_REFERENCE) and flags & _HAS_ATTRIBUTES:
            self.parse_R_object()
        return _null()

    def _skip_bytecode(self) -> None:
        """The instructions, and then the constants, each after its type."""
        self.parse_R_object()
        for _ in range(self.parse_int()):
            self._skip_constant()

    def _skip_constant(self) -> None:
        kind = self.parse_int()
        if kind == _SHARED:
            _, kind = self.parse_int(), self.parse_int()
        if kind == _BYTECODE:
            self._skip_bytecode()
        elif kind == _SHARED_AGAIN:
            self.parse_int()
        elif kind in (_LIST, _CALL, _LIST_WITH_ATTRIBUTES, _CALL_WITH_ATTRIBUTES):
            for _ in range(1 if kind in (_LIST, _CALL) else 2):  # The attributes, if any, and the tag.
                self.parse_R_object()
            self._skip_constant()  # The first item,
            self._skip_constant()  # and the rest.
        else:
            self.parse_R_object()
