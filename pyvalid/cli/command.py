"""A command whose help starts with its common options, and which knows what to use for those that it does not take."""

from collections.abc import Iterator, Mapping
from typing import Any

import click

# The options that are not among a command's common ones are listed under these headings, in this order.
_OTHER = "Other options"
_SECTIONS = {
    "Design": "condition subject sample reference contrast interaction per adjust size-factors offset min-sample-cells",
    "Calls": "mean-fold dispersion-fold residual-fold efdr min-prob change-prior relabellings",
    "Artefacts": "cell-type ambient keep-artefacts keep-strays",
    _OTHER: "",
    "Reading counts": "cell-table where batch layer transpose round keep leave-out",
    "Spike-ins": "spike-ins spike-counts ercc-table ercc-mix ercc-dilution ercc-volume no-spikes",
    "Filtering": "no-filter min-cells min-detected min-mean min-cell-counts filter-by",
    "Model": "regression contamination prior preset",
    "Sampling": "engine chains warmup draws thin guide init restarts steps",
    "Running and saving": "seed jobs progress scheduler checkpoint out force into key save per-sample strict help",
}
_HEADINGS = {f"--{name}": heading for heading, names in _SECTIONS.items() for name in names.split()}


class Command(click.Command):
    """For commands with too many options to read through.

    Parameters
    ----------
    common
        The flags that most users need, with spaces between them.
    instead
        Flags that other commands take and this one cannot use, each with the advice that its user gets. They are taken
        off the command if a shared group of options brings them.
    """

    def __init__(self, *args: Any, common: str, instead: Mapping[str, str] = {}, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.common, self.instead = common.split(), instead
        self.params = [param for param in self.params if param.opts[0] not in instead]

    def sections(self, ctx: click.Context) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        """Each heading of the help, with its options' flags and descriptions."""
        options = (param for param in self.get_params(ctx) if isinstance(param, click.Option))
        records = {option.opts[-1]: record for option in options if (record := option.get_help_record(ctx))}
        yield "Common options", [records.pop(flag) for flag in self.common]
        for heading in _SECTIONS:
            if rows := [record for flag, record in records.items() if _HEADINGS.get(flag, _OTHER) == heading]:
                yield heading, rows

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, rows in self.sections(ctx):
            with formatter.section(heading):
                formatter.write_dl(rows)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            if (advice := self.instead.get(error.option_name)) is None:
                raise
            raise click.UsageError(f"{ctx.info_name} has no {error.option_name}. {advice}", ctx) from None
