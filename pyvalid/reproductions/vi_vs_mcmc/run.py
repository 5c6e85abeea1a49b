"""``reproduce vi-vs-mcmc``: Figs 1 to 9 and the table of Bitsakis et al., with each claim beside our result."""

from pyvalid.engines.settings import Settings
from pyvalid.reproductions.vi_vs_mcmc import DATASETS
from pyvalid.reproductions.vi_vs_mcmc.experiments import DefaultRuns, PaperRuns
from pyvalid.reproductions.vi_vs_mcmc.result import ViStudy
from pyvalid.support.errors import InputError
from pyvalid.support.options import public
from pyvalid.support.progress import progress_bar


@public()
def reproduce(
    *, datasets: int | None = None, quick: bool = False, seed: int = 0, jobs: int | None = None, progress: bool = True
) -> ViStudy:
    """Run the paper's study on new simulated data sets.

    Parameters
    ----------
    datasets
        How many data sets: 10, or 1 if ``quick``.
    quick
        Take a first look.
    seed
        The same seed gives the same result.
    jobs
        How much runs at once: by default, every core.
    progress
        Whether to show progress on standard error.

    Returns
    -------
    ViStudy
        Its ``claims`` set each claim of the paper beside our result.
    """
    count = (1 if quick else DATASETS) if datasets is None else datasets
    if count < 1:
        raise InputError(f"`datasets` must be at least 1, not {count}.")
    papers, defaults = [], []
    with progress_bar("vi-vs-mcmc", show=progress) as advance:
        for done, rng in enumerate(Settings(seed=seed).generators(count)):
            advance(done, count, f"data set {done + 1} of {count}")
            own = int(rng.integers(2**31 - 1))
            papers.append(PaperRuns.of(own, jobs))
            defaults.append(DefaultRuns.of(own, jobs))
    return ViStudy(papers, defaults, papers[0].paths())
