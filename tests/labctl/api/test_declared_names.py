from pathlib import Path

import pytest

import labctl
from procedures.framework.procedure import PROCEDURES

BENCH = "sim:b1500:resistor"
STREAMS = {"reads": {"time": labctl.Column("s"), "current": labctl.Column("A")}}
MISSPELT = (labctl.Plot("I", "raeds", "time", ("current",)),)


@pytest.mark.parametrize(
    ("body", "meant"),
    [
        ({"analyses": ("resistence",)}, "resistance"),
        ({"declare_analyses": lambda self: ("resistence",)}, "resistance"),
        ({"plots": MISSPELT}, "reads"),
        ({"roles": ("smus",)}, "smu"),
    ],
)
def test_a_misspelt_name_is_refused_before_a_run_or_a_campaign_starts(monkeypatch, body, meant):
    monkeypatch.setattr(PROCEDURES, "plugged_in", {})
    usual = {"__module__": "mine", "name": "mine", "streams": STREAMS}
    kind = type("Mine", (labctl.Procedure,), usual | body)
    with pytest.raises(labctl.Refused, match=f"Did you mean '{meant}'"):
        labctl.run(kind, BENCH)
    Path("plan.toml").write_text('[[step]]\nprocedure = "iv"\n[[step]]\nprocedure = "mine"\n')
    with pytest.raises(labctl.Refused, match=f"Step 2 .*Did you mean '{meant}'"):
        labctl.run_plan("plan.toml", BENCH)
    assert not list(Path().rglob("*.h5"))


def test_so_is_one_in_a_session():
    with labctl.open_bench(BENCH) as bench:
        for plots, meant in (
            (MISSPELT, "reads"),
            ((labctl.Plot("I", "reads", "tim", ()),), "time"),
        ):
            refused = pytest.raises(labctl.Refused, match=f"Did you mean '{meant}'")
            with refused, labctl.session(bench, "mine", STREAMS, plots=plots):
                pass
