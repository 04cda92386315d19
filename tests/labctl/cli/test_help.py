"""The manual sends its reader to `--help` and `describe`, so they must be complete."""

import re

import pytest

from labctl.analysis.tables.choosing import CHOICES
from labctl.cli import main
from labctl.comparing.plots import OPTIONS
from labctl.importers.importing import ImportOptions
from labctl.twins.options import FitOptions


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


def test_describe_takes_every_listed_name(cli):
    names = set(re.findall(r"^  (\S+)", cli("list").out, re.MULTILINE))
    assert {"iv", "switching", "tiki-taka", "b1500", "rram"} <= names
    assert [name for name in names if cli("describe", name).code] == []
