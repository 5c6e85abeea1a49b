import click

from pyvalid.cli.options import NOT_PASSED


@click.command()
@click.option("--strict", is_flag=True, help=f"Exit with status {NOT_PASSED} unless BASiCS can run.")
def command(strict: bool) -> None:
    """Say which R, rpy2, BASiCS and JAX were found, and how to get what is missing."""
    import jax

    import bridge
    from pyvalid.posterior.fit import library_versions

    found, versions = bridge.installation(load=True), library_versions()
    devices = ", ".join(device.device_kind for device in jax.devices())
    rows = {
        "pyvalid": versions["pyvalid"],
        "Python": versions["python"],
        "JAX": f"{versions['jax']} on {devices}",
        "R": found.r,
        "rpy2": found.rpy2,
        "BASiCS": found.basics or (None if found.can_call_r else "not looked for"),
        "R code": bridge.R_SOURCES,
    }
    for name, value in rows.items():
        click.echo(f"{name:8} {value or 'not found'}")
    if found.can_run_basics:
        click.echo(f"\n{found.caveat or 'Every engine can run.'}")
        return
    click.echo(f"\n{found.problem}\n{found.fix}")
    click.echo("\nOnly the engines that run in R, parts of convert and the R side of validate need that.")
    if strict:
        raise SystemExit(NOT_PASSED)
