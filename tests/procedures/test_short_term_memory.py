"""`relaxation` and `pulse-stream`, through the 4200A's driver and emulator."""

from pathlib import Path

import numpy as np
import pytest

import labctl
from instruments.core.errors import Refused
from instruments.core.roles import Status

RESISTOR = "sim:k4200:resistor"


@pytest.fixture
def steady():
    """The fast cell without variability."""
    spreads = "range_spread = 0\nstep_spread = 0\ncycle_spread = 0\n"
    Path("steady.toml").write_text(f'extends = "cbram-fast"\n[parameters]\n{spreads}')
    return "sim:k4200:steady.toml"


def test_a_wider_pulse_relaxes_more_slowly(measure, steady):
    run = measure("relaxation", steady, amplitudes="0.3V", widths="100ns,900ns", repeats=1)
    assert run.summary["relaxation_time_s"] == pytest.approx([70e-9, 330e-9], rel=0.25)
    reads = run.streams["relaxation"]
    delay, flagged = reads["delay"], reads["status"] == Status.UNSETTLED
    assert flagged[(delay >= 0) & (delay < 90e-9)].all()
    assert not flagged[delay > 110e-9].any()


def test_a_resistor_has_no_relaxation_time(measure):
    run = measure("relaxation", RESISTOR, repeats=1)
    assert run.summary["outcome"] == ["did not switch"]
    assert run.summary["relaxation_time_s"] == [None]


def test_streams_leave_the_levels_of_a_fading_memory(measure, steady):
    summary = measure("pulse-stream", steady, patterns="001,110,111", repeats=1).summary
    last_only, all_but_last, every = summary["level_A"]
    assert every > 1.1 * last_only
    assert last_only > 5 * abs(all_but_last)


def test_bits_play_first_to_last_and_the_response_is_free_of_the_offset(measure):
    run = measure("pulse-stream", RESISTOR, patterns=["110"], read_voltage=0.5, repeats=3)
    shot = run.streams["waveform"]
    first = shot["repeat"] == 0
    middles = np.array([-4.5e-6, -3.5e-6, -2.5e-6, -0.5e-6, 0.1e-6])
    seen = np.interp(middles, shot["delay"][first], shot["voltage"][first])
    assert seen == pytest.approx([1, 0, 1, 0, 0.5], abs=0.02)
    assert run.summary["pattern"] == ["110"]
    assert run.summary["level_A"] == pytest.approx([0.5 / 10.1e3], rel=0.02)


def test_a_read_that_never_settles_gives_no_level(measure):
    run = measure("pulse-stream", RESISTOR, bits=1, repeats=1, current_range="1 mA")
    assert (run.streams["responses"]["status"] == Status.UNSETTLED).all()
    with pytest.raises(Refused, match="read_time longer"):
        labctl.analyse(run, "stream-levels")


def test_a_response_does_not_depend_on_the_solver_step(rigged, steady):
    def response(resolution):
        bench, rig = rigged(steady.replace("steady.toml", "cbram-fast"))
        rig.circuit.resolution *= resolution
        with bench:
            run = labctl.run("relaxation", bench, amplitudes=0.3, widths=7e-7, repeats=1)
        return run.summary["relaxation_time_s"]

    assert response(0.5) == pytest.approx(response(1), rel=0.01)


@pytest.mark.parametrize(
    ("name", "bench", "values", "reason"),
    [
        ("relaxation", "sim:b1500:cbram-fast", {}, "4225-PMU"),
        ("relaxation", "sim:k4200:transistor", {}, "Use epsc"),
        ("relaxation", None, {"amplitudes": "0.1V,3V"}, "2 V"),
        ("relaxation", None, {"widths": "20 ns"}, "flat top"),
        ("relaxation", None, {"read_voltage": 0}, "read_voltage is 0 V"),
        ("pulse-stream", None, {"gap": "10 ns"}, "gap longer"),
        ("pulse-stream", None, {"patterns": "01,012"}, "bit patterns"),
        ("pulse-stream", None, {"patterns": "01,011"}, "one length"),
        ("pulse-stream", None, {"patterns": [1, 10]}, "as text"),
        ("pulse-stream", None, {"patterns": "01", "bits": 3}, "Leave bits out"),
        ("pulse-stream", None, {"bits": 20}, "too many"),
    ],
)
def test_what_cannot_be_measured_is_refused_beforehand(measure, name, bench, values, reason):
    with pytest.raises(Refused, match=reason):
        measure(name, bench, **values)
    assert not list(Path().rglob("*.h5"))
