"""The folder in which a long run keeps each finished piece of its work, so that it can resume."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike, check_target, writing

type Record = dict[str, NDArray]
"""One piece of work: named arrays of numbers or text."""

_KINDS = ("chain", "replicate")


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A file for each piece, and one for the run's identity. The first piece that is saved creates the folder."""

    folder: Path
    kind: str
    """What a piece is of: a chain or a replicate. The names of the files start with it."""
    identity: Mapping[str, Any]
    """Whatever decides the pieces, as JSON values."""

    @classmethod
    def at(cls, folder: PathLike, kind: str, identity: Mapping[str, Any]) -> Self:
        """In a folder that one run has to itself. It is refused if it holds the work of a run with another identity."""
        flat = pd.json_normalize(json.loads(json.dumps(identity))).to_dict("records")[0]
        checkpoint = cls(check_target(folder, force=True, folder=True), kind, flat)
        if reason := checkpoint._mismatch():
            raise InputError(
                f"The {kind}s saved in {checkpoint.folder} cannot be resumed: {reason}. Use the earlier settings, "
                "delete that folder, or choose another with `checkpoint`."
            )
        return checkpoint

    @classmethod
    def within(cls, home: Path, kind: str, identity: Mapping[str, Any]) -> Self:
        """In a folder that runs share. Each keeps to a folder within it that is named after its identity."""
        text = json.dumps(identity, default=str)
        return cls(home / hashlib.sha256(text.encode()).hexdigest()[:16], kind, json.loads(text))

    def load(self, name: int | str) -> Record | None:
        """None for a piece that has not finished, or whose file a power cut damaged."""
        try:
            with self._file(name).open("rb") as file, np.load(file) as arrays:
                return dict(arrays)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None

    def save(self, name: int | str, record: Mapping[str, Any]) -> None:
        """Write a piece, whole or not at all."""
        if not self._identity_file.exists():
            with writing(self._identity_file, force=True) as draft:
                draft.write_text(json.dumps(self.identity, indent=1), encoding="utf-8")
        with writing(self._file(name), force=True) as draft:
            np.savez(draft, allow_pickle=False, **record)

    def _file(self, name: int | str) -> Path:
        return self.folder / f"{self.kind}-{name}.npz"

    @property
    def _identity_file(self) -> Path:
        return self.folder / _identity_name(self.kind)

    def _mismatch(self) -> str | None:
        """Why the pieces in the folder may be of another run."""
        file, ours = self._identity_file, self.identity
        if not file.exists():
            return f"their {file.name} is missing" if any(self.folder.glob(self._file("*").name)) else None
        try:
            theirs = dict(json.loads(file.read_bytes()))
        except (OSError, ValueError, TypeError):
            return f"their {file.name} cannot be read"
        if not (changed := [key for key in {**ours, **theirs} if ours.get(key) != theirs.get(key)]):
            return None
        # Another prior changes the digest of the model's code too, but says more by its own name.
        key = min(changed, key=lambda key: key.endswith("_code"))
        if key.endswith("_code"):
            return f"{key} has changed: a function, a file or a value that it uses was edited"
        return f"{key} was {theirs.get(key)!s:.60} and is now {ours.get(key)!s:.60}"


def discard(folder: PathLike) -> None:
    """Delete the checkpoints in and below a folder, and the folders that this empties. Other files stay."""
    for kind in _KINDS:
        for identity in list(Path(folder).rglob(_identity_name(kind))):
            drafts = identity.parent.glob(".pyvalid-*/draft.*")  # left by a killed run
            for file in [*identity.parent.glob(f"{kind}-*.npz"), *drafts, identity]:
                file.unlink()
    for place, _, _ in Path(folder).walk(top_down=False):
        with suppress(OSError):
            place.rmdir()


def _identity_name(kind: str) -> str:
    return f"pyvalid-{kind}s.json"
