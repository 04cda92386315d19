"""A chuck whose temperature the operator sets. Its link leads to that person."""

import json
import math

from instruments.core.checks import check_range
from instruments.core.clock import Clock
from instruments.core.errors import Aborted, InstrumentError, Refused
from instruments.core.units import ROOM, ZERO_CELSIUS, format_quantity
from instruments.transport.link import Link

_NOBODY = (
    "The chuck is set by hand, and nobody can be asked here. Run this at a terminal or in the "
    "window, give open_bench an `ask` function, or leave the temperature out."
)


class HandSetChuck:
    """It knows a temperature only from the time that the operator confirms it.

    Each message is a JSON object: a question, something to tell, or a test for anyone to ask.
    """

    identity = "Chuck set by hand: its temperatures are stated by the operator, not measured"
    resting = 25.0

    def __init__(
        self, link: Link, clock: Clock, allowed: tuple[float, float], soak: float, patience: float
    ) -> None:
        self._link = link
        self._clock = clock
        self._allowed = sorted(allowed)
        self._soak = soak
        self._patience = patience
        self._confirmed: float | None = None
        self._asked_for = math.nan  # since it was last known to be at rest
        self._may_be_on = False

    def check(self, celsius: float) -> None:
        low, high = self._allowed
        check_range("The temperature", celsius, low, high, "degC", "the bench's [thermal] range")
        if celsius != self._confirmed and self._exchange(anyone=True) == "absent":
            raise Refused(_NOBODY)

    def settle(self, celsius: float) -> None:
        self.check(celsius)
        if celsius == self._confirmed:
            return
        self._confirmed, self._may_be_on = None, True
        if not self.is_at_rest(celsius) or self.is_at_rest(self._asked_for):
            self._asked_for = celsius
        wanted = f"{celsius:g} °C ({celsius + ZERO_CELSIUS:g} K)"
        self._wait_for(f"Set the chuck to {wanted}. Answer ready when it reads that.", celsius)
        self._confirmed = self._asked_for = celsius

    def temperature(self) -> float:
        """The last that it was asked to have, or NaN."""
        return self._asked_for

    def sample_temperature(self) -> float | None:
        return self._confirmed

    def is_at_rest(self, celsius: float) -> bool:
        return math.isnan(celsius) or ROOM[0] <= celsius <= ROOM[1]

    def wait_until_steady(self) -> None:
        if self._confirmed is None:
            self.come_to_rest()

    def rest(self) -> None:
        self._confirmed = None
        if self._may_be_on:
            last = f"It was to be at {self._asked_for:g} °C, and labctl cannot do that for you."
            self._exchange(tell=f"TURN THE CHUCK OFF. {last}")
            self._may_be_on = False

    def come_to_rest(self) -> None:
        if not self.is_at_rest(self._asked_for):
            self._confirmed = None
            question = "Turn the chuck off. Answer ready when it is at room temperature."
            self._wait_for(question, self.resting)
            self._asked_for, self._may_be_on = math.nan, False

    def make_safe(self) -> None:
        """It has no output that labctl could turn off."""

    def errors(self) -> list[tuple[int, str]]:
        return []

    def close(self) -> None:
        self._link.close()

    def _wait_for(self, question: str, celsius: float) -> None:
        answer = self._exchange(ask=question, patience=self._patience, celsius=celsius)
        self._clock.check_stop()
        if answer == "absent":
            raise Refused(_NOBODY)
        if answer == "cancel":
            raise Aborted("The operator did not set the chuck.")
        if answer == "silent":
            raise InstrumentError(
                f"Nobody confirmed the chuck's temperature in "
                f"{format_quantity(self._patience, 's')}, so nothing was measured at it. Run it "
                "again, or raise thermal.patience."
            )
        if answer != "ready":
            raise self._link.garbled(answer)
        self._clock.sleep(self._soak)

    def _exchange(self, **message: object) -> str:
        self._link.device_clear()  # so that no old answer is taken for this one
        self._link.write(json.dumps(message))
        return str(self._link.read())
