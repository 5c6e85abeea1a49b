"""A user's R file as an engine. It defines ``sample_chain(...)``, which stands in the place of ``BASiCS_MCMC``."""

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


@dataclass(frozen=True)
class RFile:
    """The engine. It carries the file's text, so every fit of a run uses the same code, on whichever machine."""

    path: Path
    code: str = field(repr=False)
    folder: Path
    """The working directory in which the code runs."""

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """Read the file. R does not start until the first fit."""
        file = Path(path).expanduser().absolute()
        try:
            code = file.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise InputError(f"Cannot read the engine {path}: {error.strerror}.") from error
        return cls(file, code, Path.cwd())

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
