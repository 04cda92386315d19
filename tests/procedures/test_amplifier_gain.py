"""`scope-noise` with an amplifier that is not set as the bench file says."""

import pytest

import labctl
from instruments.core.errors import InstrumentError
from procedures.noise.scope_noise import ScopeNoise
from simulated_backends.circuit.amplifier import TransimpedanceAmplifier

SHORT = {"voltages": 0.1, "samples": 2000}


@pytest.mark.parametrize("factor", [0.1, 2, -1])
def test_a_wrong_gain_stops_the_run(monkeypatch, factor):
    build = TransimpedanceAmplifier.__init__

    def turned(amplifier, circuit, rng, gain, **rest):
        build(amplifier, circuit, rng, gain * factor, **rest)

    monkeypatch.setattr(TransimpedanceAmplifier, "__init__", turned)
    with pytest.raises(InstrumentError, match=r"the SMU reads .* nA .*scope\.amplifier\.gain"):
        labctl.run("scope-noise", "sim:b1500:telegraph", seed=1, **SHORT)


def test_a_device_that_jumped_after_the_first_reading_is_still_recorded(monkeypatch):
    read, jumps = ScopeNoise.steady_current, [10]

    def jumping(procedure, voltage):
        return read(procedure, voltage) * (jumps.pop() if voltage == 0.1 and jumps else 1)

    monkeypatch.setattr(ScopeNoise, "steady_current", jumping)
    run = labctl.run("scope-noise", "sim:b1500:telegraph", seed=1, **SHORT)
    assert run.streams["samples"]["current"][:2000].mean() == pytest.approx(0.1 / 10e6, rel=0.05)
