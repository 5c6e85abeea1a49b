"""``crosscheck``: do two fits of the same data and priors have the same posterior?"""

from pyvalid.checks import FALSE_ALARM
from pyvalid.checks.crosscheck import MARGIN
from pyvalid.checks.crosscheck.comparable import comparable
from pyvalid.checks.crosscheck.result import Crosscheck
from pyvalid.checks.verdicts import check_false_alarm, check_margin
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.support.files import PathLike
from pyvalid.support.options import public


@public()
def crosscheck(
    first: Fit | PathLike,
    second: Fit | PathLike,
    *,
    margin: float = MARGIN,
    false_alarm: float = FALSE_ALARM,
    jobs: int | None = None,
) -> Crosscheck:
    """Compare the mean, the sd and both 5% tails of every parameter in two fits.

    Parameters
    ----------
    first, second
        Fits of the same data and priors, or their files. A NumPyro model may be set against another program of its
        posterior, and is then compared on the parameters of the same name.
    margin
        The largest difference that counts as none, in posterior sds.
    false_alarm
        How often two fits that are within the margin may fail, over all the tests.
    jobs
        The most threads to use: by default, one on every core.

    Returns
    -------
    Crosscheck
        A block fails if it, or any one parameter, is beyond its margin. It passes if it is shown to be within the
        margin. Otherwise it is inconclusive.
    """
    check_false_alarm(false_alarm)
    check_margin(margin)
    return Crosscheck.of(comparable(load_fit(first), load_fit(second)), margin, false_alarm)
