"""Whether the probes have landed, even on a cell that is not formed yet."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import Enum
from typing import ClassVar

import numpy as np

from instruments.core.profile import Profile
from instruments.core.requests import Acquisition, Request, Spot
from instruments.core.roles import Readings
from procedures.framework.measurement import Measurement
from procedures.framework.presentation import Presentation
from procedures.framework.streams import AMPERES, SIEMENS, STATUS, TIME, VOLTS, Plot, Streams

PLAINLY_CONDUCTS = 1e8  # ohms. Above it, one quick read may be a source meter's offset and noise.
# Standard errors that prove a current after so many pairs of reads. Noise passes 1 check in 3,500.
_CLEAR = {4: 25.0, 16: 4.5}


class ContactOutcome(Enum):
    IN_CONTACT = "in contact"
    NO_CURRENT = "no current"
    SHORTED = "shorted"


class Contact(Measurement):
    """Check that the probes have landed, with nothing more than the read voltage.

    A device that conducts takes four reads. Otherwise slow ones at the read voltage and at 0 V take
    turns for up to 7 s, which shows the femtoamperes of a pristine oxide. The outcome is "in
    contact", "shorted" or "no current". A cell that leaks too little to see gives the last.
    """

    name: ClassVar[str] = "contact"
    presentation = Presentation("Contact check", "DC sweeps and reads", common=())
    default_bench = "sim:b1500:rram"
    roles = ("smu",)
    plots = (Plot("Contact check", "reads", "time", ("current",), "points"),)

    def declare_streams(self) -> Streams:
        read = {"voltage": VOLTS, "current": AMPERES, "conductance": SIEMENS, "status": STATUS}
        return {"reads": {"time": TIME} | read, "zero": {"time": TIME, "offset": AMPERES}}

    def requests(self) -> Iterable[Request]:
        return read_request(self.bench.profile), *contact_requests(self.bench.profile)

    def measure_device(self) -> None:
        request = read_request(self.bench.profile)
        reads = [self._read(request) for _ in range(4)]
        current = float(np.mean([each.current[request.terminal] for each in reads]))
        conductance = current / request.voltage
        if any(each.status[0] for each in reads):
            outcome = ContactOutcome.SHORTED
        elif conductance * PLAINLY_CONDUCTS > 1:
            outcome = ContactOutcome.IN_CONTACT
            self.summary["resistance_ohm"] = 1 / conductance
        elif passes_any_current(self.bench.profile, self._read):
            outcome = ContactOutcome.IN_CONTACT
        else:
            outcome = ContactOutcome.NO_CURRENT
        self.summary["outcome"] = outcome.value
        self.progress(1)

    def _read(self, request: Spot) -> Readings:
        reading = self.bench.smu.spot(request)
        time, current = reading.time - self.start_time, reading.current[request.terminal]
        if request.voltage:
            self.record(
                "reads",
                time=time,
                conductance=current / request.voltage,
                voltage=reading.voltage,
                current=current,
                status=reading.status,
            )
        else:
            self.record("zero", time=time, offset=current)
        return reading


def read_request(profile: Profile) -> Spot:
    conditions = profile.need("read.voltage"), profile.need("read.compliance")
    return Spot(profile.drive, *conditions, delay=0.02, acquisition=Acquisition(integration=0.02))


def contact_requests(profile: Profile) -> tuple[Spot, Spot]:
    """Slow reads at the read voltage and at 0 V. Their difference is free of the meter's offset."""
    slow = replace(read_request(profile), delay=0.1, acquisition=Acquisition(integration=0.1))
    return slow, replace(slow, voltage=0.0)


def passes_any_current(profile: Profile, read: Callable[[Spot], Readings]) -> bool:
    """A pristine oxide passes some tens of femtoamperes, and a probe in the air none."""
    requests, extra = contact_requests(profile), list[float]()
    for pairs in range(1, max(_CLEAR) + 1):
        biased, unbiased = (read(each).current[each.terminal][0] for each in requests)
        extra.append((biased - unbiased) * np.sign(requests[0].voltage))
        if pairs in _CLEAR and np.mean(extra) > _CLEAR[pairs] * _standard_error(extra):
            return True
    return False


def _standard_error(values: list[float]) -> float:
    return float(np.std(values, ddof=1)) / math.sqrt(len(values))
