"""The manual sends its reader to `--help` and `describe`, so they must be complete."""

import re

import pytest

from labctl.analysis.tables.choosing import CHOICES
from labctl.cli import main
from labctl.comparing.plots import OPTIONS
from labctl.importers.importing import ImportOptions
from labctl.twins.options import FitOptions

DRY_RUN = "run", "read", "--bench", "sim:b1500:resistor", "--dry-run"


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("analyze", CHOICES),
        ("fit", FitOptions.model_fields),
        ("import", ImportOptions.model_fields),
        ("plot", OPTIONS),
    ],
)
def test_help_names_every_option(command, options, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert set(options) <= set(re.findall(r"\w+", capsys.readouterr().out))


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("iv", "Times to repeat. Default: 1."),
        ("iv", "(at least 2). Default: 101, or follows from step."),
        ("iv", "Bring the sample to this temperature before measuring (°C). Default"),
        ("ppf", "Default: 30 values from 10 ms to 2 s, log-spaced."),
        ("fatigue", "Frequency of the cycling (Hz; at most 5 MHz)"),
        ("fatigue", "Highest voltage (V; above 0)"),
        ("program", "(0 to 1). Default: 0.1."),
    ],
)
def test_describe_gives_the_limits_and_defaults_that_tell_something(cli, name, wanted):
    assert wanted in " ".join(cli("describe", name).out.split())


def test_a_dry_run_names_its_simulated_device(cli):
    assert re.search("simulated device +10 kΩ resistor", cli(*DRY_RUN).out)
    assert cli(*DRY_RUN, "--json").json["summary"]["stand_in_device"] == "10 kΩ resistor"


def test_describe_takes_every_listed_name(cli):
    names = set(re.findall(r"^  (\S+)", cli("list").out, re.MULTILINE))
    assert {"iv", "switching", "tiki-taka", "b1500", "rram"} <= names
    assert [name for name in names if cli("describe", name).code] == []
