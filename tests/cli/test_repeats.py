import click
import pytest
from click.testing import CliRunner

from pyvalid.cli import COMMANDS, main
from pyvalid.cli.options import adjust_option


def single_options(command, words):
    """Each command's last option that takes one value."""
    for name, inner in getattr(command, "commands", {}).items():
        yield from single_options(inner, [*words, name])
    options = [
        each for each in command.params if isinstance(each, click.Option) and not (each.multiple or each.is_flag)
    ]
    yield from ((words, each.opts[0]) for each in options[-1:])


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_refuses_a_repeated_option(name):
    for words, flag in single_options(main.get_command(None, name), [name]):
        result = CliRunner().invoke(main, [*words, flag, "1", f"{flag}=2"])
        assert (result.exit_code, f"{flag} is given 2 times" in result.output) == (2, True)


def test_a_flag_and_its_opposite_are_refused():
    result = CliRunner().invoke(main, ["inspect", "counts.csv", "--transpose", "--no-transpose"])
    assert "--transpose or --no-transpose is given 2 times" in result.output


def test_formulas_add_up():
    command = click.command()(adjust_option(lambda adjust: click.echo(adjust)))
    assert CliRunner().invoke(command, ["--adjust", "sex", "--adjust", "~ age + bmi"]).output == "sex + age + bmi\n"
