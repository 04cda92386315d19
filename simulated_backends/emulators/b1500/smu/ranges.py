"""What each SMU model can force and measure."""

from enum import Enum
from typing import NamedTuple

from simulated_backends.emulators.b1500.errors import FlexError, require

COUNTS = 20000  # source steps, and high-speed ADC steps, in a range
VOLTAGE_RANGES = {5: 0.5, 20: 2.0, 50: 5.0, 200: 20.0, 400: 40.0, 1000: 100.0, 2000: 200.0}
_SHORT_VOLTAGE_CODES = {11: 20, 12: 200, 13: 400, 14: 1000, 15: 2000}


class SmuQuantity(Enum):
    VOLTAGE = "V"
    CURRENT = "I"

    @property
    def other(self) -> "SmuQuantity":
        return CURRENT if self is VOLTAGE else VOLTAGE


VOLTAGE, CURRENT = SmuQuantity.VOLTAGE, SmuQuantity.CURRENT


class SmuModel(NamedTuple):
    ranges: dict[SmuQuantity, dict[int, float]]  # full scale by code, rising
    envelope: dict[float, float]  # the most current up to each voltage

    def long_code(self, quantity: SmuQuantity, code: int) -> int:
        """A range argument as it reads back: 0 auto, positive limited auto, negative fixed."""
        size = abs(code)
        if quantity is VOLTAGE:
            size = _SHORT_VOLTAGE_CODES.get(size, size)
        require(size == 0 or size in self.ranges[quantity], 124)
        return size if code > 0 else -size

    def covering(self, quantity: SmuQuantity, value: float, lowest: int = 0) -> int:
        """The code of the smallest range that holds `value`."""
        for code, full_scale in self.ranges[quantity].items():
            if code >= lowest and abs(value) <= full_scale:
                return code
        raise FlexError(120)

    def allows(self, voltage: float, current: float) -> bool:
        return any(abs(voltage) <= v and abs(current) <= i for v, i in self.envelope.items())


def _model(currents: range, voltages: list[int], envelope: dict[float, float]) -> SmuModel:
    ranges = {
        CURRENT: {code: float(f"1e{code - 20}") for code in currents},
        VOLTAGE: {code: VOLTAGE_RANGES[code] for code in voltages},
    }
    return SmuModel(ranges, envelope)


_TO_100_V = [5, 20, 50, 200, 400, 1000]
_TWO_WATTS = {20.0: 0.1, 40.0: 0.05, 100.0: 0.02}
SMU_MODELS = {
    "B1517A": _model(range(9, 20), _TO_100_V, _TWO_WATTS),
    "B1511A": _model(range(11, 20), _TO_100_V, _TWO_WATTS),
    "B1511B": _model(range(11, 20), _TO_100_V, _TWO_WATTS),
    "B1510A": _model(
        range(11, 21), [20, 200, 400, 1000, 2000], {20: 1, 40: 0.5, 100: 0.125, 200: 0.05}
    ),
}
