"""A transimpedance amplifier that senses the current through the device's reference terminal."""

import math

import numpy as np

from instruments.core.roles import Floats
from simulated_backends.circuit.sample import Circuit
from simulated_backends.devices.base import BOLTZMANN, ROOM_TEMPERATURE

_REFERENCE_NODE = 1
_PICK_UP = {1: 2e-13, 3: 5e-14}  # amperes at each harmonic of the mains, in a shielded set-up


class TransimpedanceAmplifier:
    """One pole, white input noise, mains pick-up and a hard output limit."""

    def __init__(
        self,
        circuit: Circuit,
        rng: np.random.Generator,
        gain: float,
        bandwidth: float,
        noise: float,
        output_limit: float = 10.0,
        line_frequency: float = 50.0,
    ) -> None:
        self.circuit = circuit
        self.gain = gain
        self.output_limit = output_limit
        self.line_frequency = line_frequency
        self._rng = rng
        self._time_constant = 1 / (2 * math.pi * bandwidth)
        self._density = max(noise**2, 4 * BOLTZMANN * ROOM_TEMPERATURE / abs(gain))
        self._filtered = 0.0

    def level(self) -> float:
        """The steady output, in volts."""
        port = self._port()
        return -self.gain * self.circuit.run(0.0)[port].current if port else 0.0

    def settle(self, elapsed: float) -> None:
        """Start from where the filter stands after a long time, and run the circuit on."""
        tail = min(elapsed, 2 * self._time_constant)
        self.circuit.run(elapsed - tail)
        self._filtered = float(self._input(1, tail, 2 * self._time_constant)[0])

    def sample(self, times: Floats, interval: float, elapsed: float) -> Floats:
        """The output in volts at evenly spaced instants, while the circuit runs for `elapsed`.

        Nothing is cut off at half the sample rate, so the noise above it aliases.
        """
        from scipy.signal import lfilter  # slow to import, and most runs take no record

        tau = self._time_constant
        # With this aperture, white noise through the recursion below has exactly the variance
        # and the correlation of a continuous pole's output, at any sample rate.
        aperture = 2 * tau * math.tanh(interval / (2 * tau))
        kept = math.exp(-interval / tau)
        sensed = self._input(len(times), elapsed, aperture)
        current: Floats = lfilter([1 - kept], [1, -kept], sensed, zi=[kept * self._filtered])[0]
        self._filtered = float(current[-1])
        cycles = self.line_frequency * times
        phase = (2 * np.pi * (cycles - np.floor(cycles))).astype(np.float32)
        for harmonic, amplitude in _PICK_UP.items():
            passed = 1 / math.hypot(1, 2 * math.pi * harmonic * self.line_frequency * tau)
            current += amplitude * passed * np.sin(harmonic * phase)
        return np.clip(self.gain * current, -self.output_limit, self.output_limit)

    def _port(self) -> str | None:
        wiring = self.circuit.wiring
        return next((p for p in self.circuit.drives if wiring.get(p) == _REFERENCE_NODE), None)

    def _input(self, count: int, elapsed: float, aperture: float) -> Floats:
        noise = self._rng.normal(0.0, math.sqrt(self._density / (2 * aperture)), count)
        if (port := self._port()) is None:
            self.circuit.run(elapsed)
            return noise
        return noise - self.circuit.record(count, elapsed / count, aperture)[port].current
