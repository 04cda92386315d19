import numpy as np
import pytest

from labctl.benches.presets import load_preset
from simulated_backends.circuit import stepping
from simulated_backends.circuit.sample import Circuit, Drive


def after_a_pulse(device, resistance):
    preset = load_preset(device)
    ports = dict(zip(("top", "bottom", "gate"), range(len(preset.build().terminals)), strict=False))
    circuit = Circuit(preset.build(), ports, np.random.default_rng(1))
    before, pulsed = circuit.cells, list(ports)[-1] if preset.device.gate else "top"
    for port in ports:
        circuit.drive(port, Drive(0.0, resistance=resistance))
    circuit.run(20e-9, {pulsed: preset.device.set.amplitude})
    circuit.run(30e-9)
    circuit.run(20e-9, {pulsed: 0.0})
    gains = {name: (values - before[name]).item() for name, values in circuit.cells.items()}
    return gains | {"energy": circuit.cost.energy}


@pytest.mark.parametrize("resistance", [50, 1e4])
@pytest.mark.parametrize("device", ["fe-diode", "rram", "cbram", "cbram-fast", "transistor"])
def test_edges_with_their_quiet_part_in_one_step_agree_with_edges_taken_step_by_step(
    monkeypatch, device, resistance
):
    at_once = after_a_pulse(device, resistance)
    monkeypatch.setattr(stepping, "_WORTH_PROBING", np.inf)
    assert at_once == pytest.approx(after_a_pulse(device, resistance), rel=0.01, abs=1e-30)
