"""The folder in which a run keeps each finished replicate, so that it can resume."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from pyvalid.support.archives import load_arrays, save_arrays
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike, check_target, writing

_SETTINGS = "pyvalid-replicates.json"

type Record = dict[str, NDArray]
"""What one replicate found: named arrays of numbers or text."""


class SavedReplicates:
    """Opening one refuses a folder whose replicates had other settings. The first replicate creates the folder."""

    def __init__(self, folder: PathLike, identity: Mapping[str, Any]) -> None:
        self.folder = check_target(folder, force=True, folder=True)
        self._identity = ours = pd.json_normalize(json.loads(json.dumps(identity))).to_dict("records")[0]
        if not (file := self.folder / _SETTINGS).exists():
            if any(self.folder.glob("replicate-*.npz")):
                raise self._refusal(f"their {_SETTINGS} is missing")
            return
        try:
            theirs = dict(json.loads(file.read_bytes()))
        except (OSError, ValueError, TypeError):
            raise self._refusal(f"their {_SETTINGS} cannot be read") from None
        if not (changed := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]):
            return
        # Another prior changes the digest of the model's code too, but says more by its own name.
        key = min(changed, key=lambda key: key.endswith("_code"))
        if key.endswith("_code"):
            raise self._refusal(f"{key} has changed: a function, a file or a value that it uses was edited")
        raise self._refusal(f"{key} was {theirs.get(key)!s:.60} and is now {ours.get(key)!s:.60}")

    def load(self, index: int) -> Record | None:
        """None for a replicate that has not finished, or whose file a power cut damaged."""
        return load_arrays(self.folder / f"replicate-{index}.npz")

    def save(self, index: int, record: Record) -> None:
        if not (self.folder / _SETTINGS).exists():
            with writing(self.folder / _SETTINGS, force=True) as draft:
                draft.write_text(json.dumps(self._identity, indent=1), encoding="utf-8")
        save_arrays(self.folder / f"replicate-{index}.npz", record)

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"The replicates saved in {self.folder} cannot be resumed: {reason}. Use the earlier settings, delete "
            "that folder, or choose another with `checkpoint`."
        )


def discard(folder: PathLike) -> None:
    """Delete the checkpoints in and below a folder, and the folders that this empties. Other files stay."""
    for settings in list(Path(folder).rglob(_SETTINGS)):
        drafts = settings.parent.glob(".pyvalid-*/draft.*")  # left by a killed run
        for file in [*settings.parent.glob("replicate-*.npz"), *drafts, settings]:
            file.unlink()
    for place, _, _ in Path(folder).walk(top_down=False):
        with suppress(OSError):
            place.rmdir()
