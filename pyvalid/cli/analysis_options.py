"""What the commands that analyse a fit share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pyvalid.analysis.calls import EFDR, FOLD, MIN_ESS, MIN_PROB
from pyvalid.analysis.differential import CHANGE_PRIORS, FOLDS, OFFSETS
from pyvalid.cli.options import Decorator, given, option, output, together
from pyvalid.cli.reporting import report
from pyvalid.support.errors import InputError
from pyvalid.support.files import check_target, write_csv, writing

if TYPE_CHECKING:
    import pandas as pd

    from pyvalid.analysis.annotation import Analysis


def or_none(ctx: click.Context, param: click.Parameter, values: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """A repeatable option that was not given."""
    return values or None


def _fold(test: str, what: str) -> Decorator:
    return option(f"--{test}-fold", type=float, metavar="FOLD", help=f"Least change in {what}.", shown=FOLD)


def call_options(efdr: float) -> Decorator:
    return together(
        option("--efdr", type=float, help="Bound on the expected false discovery rate.", shown=efdr),
        option("--min-prob", type=float, help="Probability that a call must exceed.", shown=MIN_PROB),
    )


min_ess_option = option(
    "--min-ess",
    type=float,
    help="Effective draws that a gene needs to be tested.",
    shown=f"{MIN_ESS:g} by BASiCS's rule",
)
threshold_options = together(
    _fold("mean", "the mean"),
    _fold("dispersion", "the over-dispersion"),
    _fold("residual", "the residual over-dispersion"),
    call_options(EFDR),
)
_OFFSET = "The factor that all means share: the median of the genes' ratios, or as in BASiCS."
_PRIOR = "Learn how common changes are, with batches as replicates; or call by BASiCS's rule."
test_options = together(
    option("--offset", type=click.Choice(OFFSETS), help=_OFFSET, shown=OFFSETS[0]),
    option("--change-prior", type=click.Choice(CHANGE_PRIORS), help=_PRIOR, shown=CHANGE_PRIORS[0]),
    threshold_options,
    min_ess_option,
)
fold_option = option(
    "--fold",
    "folds",
    type=float,
    multiple=True,
    callback=or_none,
    help="A size of change to plant; repeat it for several.",
    shown=FOLDS,
)
analysis_output = together(
    output("A folder for the report and its tables.", metavar="DIR"),
    click.option("--into", type=click.Path(path_type=Path), metavar="DATA.h5ad", help="Add the results to this file."),
    click.option("--key", default="basics", show_default=True, help="The prefix of the names that --into adds."),
)


def _same(first: Path, second: Path) -> bool:
    return first.expanduser().resolve() == second.expanduser().resolve()


def analyse[Kind: "Analysis"](
    run: Callable[..., Kind], options: dict[str, Any], show: Callable[[Kind], "pd.DataFrame"]
) -> None:
    """``report``, and the results into the user's AnnData if they asked. ``options`` include ``analysis_output``'s."""
    from pyvalid.analysis.annotation import check_free

    out, into, key, force = map(options.pop, ("out", "into", "key", "force"))
    save, per_sample = options.pop("save", None), options.pop("per_sample", None)
    if out is not None and out.suffix.lower() in (".h5ad", ".csv"):
        raise InputError(f"--out is a folder for the results, not a file like {out}. To add to an .h5ad, use --into.")

    if into is not None:
        check_free(into, run.__name__, key=key, by_group=options.get("by") is not None, force=force)
    outputs = [path.expanduser().resolve() for path in (out, into, save, per_sample) if path is not None]
    if len(set(outputs)) < len(outputs):
        raise InputError(
            f"Two outputs would both be written to {max(outputs, key=outputs.count).name}. Name them apart."
        )
    for path in filter(None, [save, per_sample]):
        check_target(path, force=force)

    def keep(result: Kind) -> None:
        study: Any = getattr(result, "study", None)
        if study is None and (save or per_sample):
            flag = "--save" if save else "--per-sample"
            raise InputError(f"BASiCS's rule reads a fit's draws, so there is no study to save. Leave out {flag}.")
        if save is not None:
            click.echo(f"Study: {study.save(save, force=force)}")
        if into is not None:
            click.echo(f"\n{into}:\n{result.annotate(into, key=key, force=force)}")
        if per_sample is not None:
            if (
                out is not None
                and per_sample.stem in result.tables
                and _same(per_sample, out / f"{per_sample.stem}.csv")
            ):
                raise InputError(f"The report has its own {per_sample.name}. Give --per-sample another name.")
            with writing(per_sample, force=force) as draft:
                write_csv(study.by_sample(), draft)
            click.echo(f"Genes by sample: {per_sample}")

    report(lambda: run(**given(options)), out, force=force, show=show, then=keep)
    if not any([out, into, save, per_sample]):
        click.echo("Nothing was saved: give --out DIR or --into DATA.h5ad.")
