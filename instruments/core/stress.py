"""The most that a request can do to a terminal, and the checks that its numbers make sense."""

import math
from typing import NamedTuple

import numpy as np

from instruments.core.errors import Refused

_NUMBERS = (float, int, np.floating, np.integer)


class Stress(NamedTuple):
    """The most that a request can do to one terminal."""

    terminal: str
    low: float
    high: float
    compliance: float | None  # None for a source that cannot limit its current
    pulses: int = 0


def stress_of(terminal: str, compliance: float | None, *levels: float, pulses: int = 0) -> Stress:
    check_numbers("voltage", *levels)
    return Stress(terminal, float(min(levels)), float(max(levels)), compliance, pulses)


def check_numbers(what: str, *values: object) -> None:
    for value in values:
        if not (isinstance(value, _NUMBERS) and math.isfinite(value)):
            raise Refused(f"The {what} is {value!r}. Give a finite number in SI units.")


def check_times(**times: float) -> None:
    for name, time in times.items():
        check_numbers(name, time)
        if time < 0:
            raise Refused(f"The {name} is {time:g} s. Give 0 s or more.")


def check_count(what: str, count: object) -> None:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise Refused(f"The number of {what} is {count!r}. Give an integer of at least 1.")
