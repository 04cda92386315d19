"""What scripts may ask for, and the defaults that `iv` takes from the device."""

from math import inf, nan
from pathlib import Path

import pytest

import labctl
from instruments.core.requests import ImpedanceSweep, Waveform
from labctl import Bias, PulseTrain, Refused, Sampling, Spot, Sweep

TIMES, LEVELS = (0, 1e-6, 2e-6, 3e-6), (0, 1, 1, 0)
MALFORMED = [
    Waveform((0, 1e-6, nan, 3e-6), {"top": LEVELS}),
    Waveform((0, 2e-6, 1e-6, 3e-6), {"top": LEVELS}),
    Waveform((1e-6, 2e-6, 3e-6, 4e-6), {"top": LEVELS}),
    Waveform(TIMES[:3], {"top": LEVELS}),
    Waveform(TIMES, {"top": (0, nan, 1, 0)}),
    Waveform(TIMES, {"top": (1, 1, 1, 1)}),
    Waveform(TIMES, {}),
    Waveform(TIMES, {"top": LEVELS}, 1.5),
    PulseTrain("top", 1, 1e-6, count=2.5),
    PulseTrain("top", 1, 1e-6, count=-1),
    PulseTrain("top", "1 V", 1e-6),
    PulseTrain("top", 1, "1 us"),
    Bias("top", 1, None),
    Spot("top", 1, 1e-3, delay=inf),
    Spot("top", 1, 1e-3, delay=nan),
    Spot("top", 1, 1e-3, also=("top",)),
    Spot("top", 1, 1e-3, also="bottom"),
    Sweep("top", 0, 1, 2.5, 1e-3),
    Sampling("top", 1, 1e-3, 0.1, 2.5),
    ImpedanceSweep("top", ()),
    ImpedanceSweep("top", (1e4,), hold=inf),
]


@pytest.mark.parametrize("analyser", ["b1500", "k4200"])
def test_a_malformed_request_is_refused_with_nothing_sent(rigged, analyser):
    bench, _ = rigged(f"sim:{analyser}:resistor")
    before = bench.cost.bus_messages
    for request in MALFORMED:
        with pytest.raises(Refused):
            bench.check([request])
    with pytest.raises(Refused, match="finite"):
        bench.pulser.fire(MALFORMED[0])
    assert bench.cost.bus_messages == before


@pytest.mark.parametrize(
    ("values", "sweeps"),
    [
        ({}, [(-1.5, 300e-6), (1.5, 2e-3)]),
        ({"stop": 1.2}, [(1.2, 2e-3)]),
        ({"stop": 1.2, "shape": "bipolar"}, [(1.2, 2e-3), (-1.2, 300e-6)]),
        ({"first": "reset", "reset_voltage": 1.2, "set_voltage": -1}, [(1.2, 2e-3), (-1, 300e-6)]),
        ({"start": -1.2, "stop": 1.2}, [(1.2, 300e-6)]),
    ],
)
def test_no_sweep_that_can_set_gets_the_reset_compliance(rigged, values, sweeps):
    """This cell sets at negative voltages, with 300 µA, and resets with 2 mA."""
    bench, _ = rigged("sim:b1500:rram")
    plan = labctl.make_procedure("iv", bench, **values).plan()
    assert [(sweep.stop, sweep.compliance) for sweep in plan] == sweeps


@pytest.mark.parametrize(
    ("words", "sentence"),
    [
        (["shape=double", "reset_voltage=-1V"], "shape=bipolar"),
        (["bias=bottom=1V,bottom=0V"], "named twice"),
    ],
)
def test_words_that_cannot_be_followed_are_refused(cli, words, sentence):
    outcome = cli("run", "iv", "stop=1V", *words)
    assert (outcome.code, sentence in outcome.err) == (2, True)


@pytest.mark.parametrize("analyser", ["b1500", "k4200"])
def test_a_device_may_take_more_current_than_the_smu_gives(measure, analyser):
    Path("big.toml").write_text(
        'extends = "resistor"\n[device.limits]\ntop = { voltage = [-2, 2], current = 2 }'
    )
    run = measure("iv", f"sim:{analyser}:big.toml", stop=1, points=5, compliance="1 mA")
    assert run.summary["resistance_ohm"] == pytest.approx(1e4, rel=0.005)
