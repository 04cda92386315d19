"""The drain current of the transistor's pulsed procedures, as the simulated channel carries it."""

from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl import Refused, Status
from labctl.storage.bundled_data import data_folder

COMPLIANCE = 2e-6
TRAIN = {"amplitude": 3, "width": 0.05, "drain_voltage": 1, "compliance": COMPLIANCE}


def drain_currents(rig):
    circuit, solve, seen = rig.circuit, rig.circuit._solve, []

    def watched(sources):
        solution = solve(sources)
        seen.append(abs(solution.current[0]))
        return solution

    circuit._solve = watched
    return seen


def with_a_grounded_source():
    text = (data_folder("benches") / "k4200.toml").read_text("utf-8").split("[scope]")[0]
    Path("grounded.toml").write_text(
        f'{text}[simulation]\ndevice = "transistor"\n'
        "[pulses]\nvoltage_limit = 10\nunlimited_current = true\n[terminals]\n"
        'drain = { smu = 1, pulser = 1 }\nsource = "ground"\ngate = { smu = 2, pulser = 2 }\n',
        "utf-8",
    )
    return "grounded.toml"


@pytest.mark.parametrize(
    ("name", "values"), [("epsc", {"tail": 0.05}), ("ppf", {"intervals": 0.02, "rest": 0})]
)
def test_the_drain_keeps_its_compliance_while_the_digitiser_records(rigged, name, values):
    bench, rig = rigged("sim:k4200:transistor")
    seen = drain_currents(rig)
    with bench:
        run = labctl.run(name, bench, **TRAIN, **values, current_range=1e-5)
    assert run.summary["instrument"] == "digitiser"
    assert max(seen) == pytest.approx(COMPLIANCE, rel=1e-3)
    trace = run.streams["trace"]
    limited = trace["status"] & Status.COMPLIANCE > 0
    assert np.median(trace["current"][limited]) == pytest.approx(COMPLIANCE, rel=0.03)
    assert not limited[trace["pulse"] == 0].any()
    assert run.streams["pulses" if name == "epsc" else "ppf"]["status"][0] & Status.COMPLIANCE


def test_with_no_pulse_channel_on_the_source_the_smus_record(rigged):
    bench, rig = rigged(with_a_grounded_source())
    seen = drain_currents(rig)
    with bench:
        with pytest.raises(Refused, match="digitiser has no compliance"):
            labctl.run("epsc", bench, **TRAIN, instrument="digitiser")
        run = labctl.run("epsc", bench, **TRAIN, tail=0.05)
    assert run.summary["instrument"] == "smu"
    assert max(seen) == pytest.approx(COMPLIANCE, rel=1e-3)


def test_stdp_biases_the_drain_only_through_its_smu(rigged):
    bench, rig = rigged("sim:k4200:transistor")
    seen = drain_currents(rig)
    with bench:
        labctl.run("stdp", bench, slots=2, cycles=1, priming=4, read_compliance=1e-7)
    assert max(seen) == pytest.approx(1e-7, rel=1e-3)
