"""What each plug-in module can do."""

from typing import NamedTuple

SPGU = "B1525A"
WGFMU = "B1530A"
CMU = "B1520A"


class SmuModule(NamedTuple):
    current_codes: range  # code c is the range 10^(c - 20) A
    envelope: tuple[tuple[float, float], ...]  # the most current, up to each voltage
    high_resolution: bool = True

    def current_code(self, current: float) -> int | None:
        """The lowest range that holds `current`."""
        fitting = (code for code in self.current_codes if current <= 10.0 ** (code - 20) * 1.000001)
        return next(fitting, None)

    def most_current(self, voltage: float) -> float | None:
        return next((amps for volts, amps in self.envelope if abs(voltage) <= volts), None)


_MEDIUM_POWER = ((20.0, 0.1), (40.0, 0.05), (100.0, 0.02))

SMU_MODULES = {
    "B1510A": SmuModule(range(11, 21), ((20.0, 1.0), (40.0, 0.5), (100.0, 0.125), (200.0, 0.05))),
    "B1511A": SmuModule(range(11, 20), _MEDIUM_POWER),
    "B1511B": SmuModule(range(11, 20), _MEDIUM_POWER),
    "B1514A": SmuModule(range(15, 20), ((30.0, 0.1),), high_resolution=False),
    "B1517A": SmuModule(range(9, 20), _MEDIUM_POWER),
}


def parse_modules(reply: str) -> dict[int, str] | None:
    """The model in each slot, from the reply to UNT?. None if that is not whole."""
    models = [slot.split(",")[0].split("/")[0].strip() for slot in reply.split(";")]
    fitted = {slot: model for slot, model in enumerate(models, 1) if model != "0"}
    return fitted if len(models) == 10 else None
