"""A user's R file as an engine. It defines ``sample_chain(...)``, which stands in the place of ``BASiCS_MCMC``."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pyvalid.data.counts import Counts
from pyvalid.engines.r.chains import basics_model, run_chains
from pyvalid.engines.r.stock import require_filled_cells
from pyvalid.engines.settings import Settings
from pyvalid.models.model import Model
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import EngineError, InputError
from pyvalid.support.files import PathLike

_NAMED_CODE = re.compile(r"""["']([^"'\n]+\.(?:r|c|cc|cpp|h|hpp|stan))["']""", re.IGNORECASE)


@dataclass(frozen=True)
class RFile:
    """The engine. It carries the file's text, so every fit of a run uses the same code, on whichever machine."""

    path: Path
    code: str = field(repr=False)
    folder: Path
    """The working directory in which the code runs."""
    digest: str
    """Changes with the file, and with the files of code that it names, such as those that it sources."""

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """Read the file. R does not start until the first fit."""
        file = Path(path).expanduser().absolute()
        try:
            code = _text(file)
        except OSError as error:
            raise InputError(f"Cannot read the engine {path}: {error.strerror}.") from error
        return cls(file, code, Path.cwd(), _digest(file))

    @property
    def __name__(self) -> str:
        return self.path.name

    def __call__(self, model: Model, counts: Counts, settings: Settings) -> Fit:
        """Call ``sample_chain`` once for each chain, with the arguments that the engine ``basics`` gives to BASiCS."""
        model = basics_model(model, self.__name__)
        file = {"code": self.code, "name": self.__name__, "folder": str(self.folder)}
        try:
            return run_chains(model, counts, settings, user_file=file | {"contamination": model.contamination})
        except EngineError as error:
            failure = EngineError(f"{self.__name__} failed. {error}")
            try:
                require_filled_cells(model, counts)
            except InputError as refusal:  # sbc leaves out a data set that is refused, but counts a failure against it.
                raise InputError(f"{refusal} {failure}") from error
            raise failure from error


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")


def _digest(file: Path) -> str:
    """A hash of the file and of each file of code whose path it quotes, and so on in turn."""
    files, digest = [file.resolve()], hashlib.sha256()
    for each in files:  # The list grows as it is read.
        digest.update((text := _text(each)).encode())
        for name in _NAMED_CODE.findall(text):
            places = (folder / Path(name).expanduser() for folder in (Path.cwd(), each.parent))
            files += {place.resolve(): None for place in places if place.is_file() and place.resolve() not in files}
    return digest.hexdigest()[:16]
