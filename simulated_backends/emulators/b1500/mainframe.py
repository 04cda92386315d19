"""The state that commands act on: channels, settings, buffers and the way time passes."""

from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from simulated_backends.circuit.sample import Circuit, PortState
from simulated_backends.emulators.b1500.cabling import ALL_OPEN, SelectorCabling
from simulated_backends.emulators.b1500.channels import (
    HIGH_VOLTAGE,
    B1500SmuChannel,
    Channel,
    Cmu,
    Spgu,
)
from simulated_backends.emulators.b1500.errors import FlexError, require
from simulated_backends.emulators.b1500.formats import FORMATS, DataColumn
from simulated_backends.emulators.b1500.output import Element, Message, Report
from simulated_backends.emulators.b1500.settings import B1500Settings
from simulated_backends.emulators.b1500.smu.ranges import SMU_MODELS
from simulated_backends.emulators.b1500.train import Train

SLOTS = range(1, 11)
States = dict[str, PortState]

_C = TypeVar("_C", bound=Channel)
_ERROR_QUEUE = 30
_BUFFER_ELEMENTS = 34034  # the E5270's figure; one longer record is let through
_TIMER_STEP = 1e-4


class B1500State:
    def __init__(
        self,
        circuit: Circuit,
        rng: np.random.Generator,
        modules: Mapping[int, str],
        selectors: Mapping[int, tuple[int, int]],
    ) -> None:
        self.circuit = circuit
        self.rng = rng
        self.modules = dict(modules)
        self.cabling = SelectorCabling(circuit, selectors)
        self.channels = {c.number: c for slot in sorted(modules) for c in self._fit(slot)}
        self.errors: deque[int] = deque()
        self.reply: Message | None = None
        self.reports: deque[Report] = deque()
        self.interlock_open = False
        self.interlock_threshold = HIGH_VOLTAGE  # kept through a reset
        self.reset()

    def _fit(self, slot: int) -> Sequence[Channel]:
        model = self.modules[slot]
        if slot not in SLOTS:
            raise ValueError(f"A B1500A has slots 1 to 10, and no slot {slot}.")
        if model in SMU_MODELS:
            return [B1500SmuChannel(slot, self.cabling, SMU_MODELS[model], self.rng)]
        if model == "B1520A":
            return [Cmu(slot, self.cabling)]
        if model == "B1525A":
            return [Spgu(100 * slot + n, self.cabling) for n in (1, 2)]
        if model == "B1530A":  # FLEX lists a WGFMU but cannot drive it
            return []
        raise ValueError(f"The emulator has no {model} module.")

    def reset(self) -> None:
        self.settings = B1500Settings()
        self.train: Train | None = None
        self.timer_origin = self.circuit.time
        self.planned_voltage = 0.0  # the highest that the work in progress will reach
        for channel in self.channels.values():
            channel.disable()
            channel.reset()
        self.open_selectors()
        self.discard_output()
        self.errors.clear()

    def open_selectors(self) -> None:
        for selector in self.cabling.routes:
            self.cabling.route(selector, ALL_OPEN)

    def discard_output(self) -> None:
        self.reply = None
        self.reports.clear()

    def queue_error(self, code: int) -> None:
        if len(self.errors) < _ERROR_QUEUE:
            self.errors.append(code)

    def channel(self, number: int) -> Channel:
        """Slot n is channel n or n01."""
        slot, position = divmod(number, 100) if number > 100 else (number, 1)
        require(slot in SLOTS and position in (1, 2), 121)
        found = self.channels.get(100 * slot + position)
        if position == 1:
            found = found or self.channels.get(slot)
        if found is None:
            raise FlexError(153)
        return found

    def find(self, kind: type[_C], number: int) -> _C:
        channel = self.channel(number)
        if isinstance(channel, kind):
            return channel
        raise FlexError(
            153 if Spgu in (kind, type(channel)) else 321 if kind is B1500SmuChannel else 322
        )

    def live(self, kind: type[_C], number: int) -> _C:
        channel = self.find(kind, number)
        require(channel.on, 200)
        return channel

    def every(self, kind: type[_C]) -> list[_C]:
        return [channel for channel in self.channels.values() if isinstance(channel, kind)]

    def check_interlock(self, voltage: float) -> None:
        require(not self.interlock_open or abs(voltage) <= self.interlock_threshold, 202)
        self.planned_voltage = max(self.planned_voltage, abs(voltage))

    @property
    def pulsing(self) -> bool:
        return self.train is not None and self.train.running

    def run(self, duration: float) -> States:
        """Let time pass in the circuit, under the SPGU's pulses if it is running."""
        if self.train and self.train.running:
            duration = self.train.play(duration)
        return self.circuit.run(duration)

    def elapse(self, duration: float) -> Generator[float, float, States]:
        """`run`, once the clock has got that far."""
        yield duration
        return self.run(duration)

    def pause(self, duration: float) -> Generator[float, float, None]:
        if duration > 0:
            yield from self.elapse(duration)

    def stamp(self, offset: float = 0.0) -> Element:
        return Element(self.circuit.time + offset - self.timer_origin, step=_TIMER_STEP)

    @contextmanager
    def report(self, columns: Sequence[DataColumn]) -> Iterator[Report]:
        """A measurement's place in the data buffer. It ends with the points taken so far."""
        layout = FORMATS[self.settings.format]
        require(layout.size != 4 or all(c.letter != "T" for c in columns), 650)
        require(sum(report.elements for report in self.reports) < _BUFFER_ELEMENTS, 260)
        report = Report(columns, layout, self.rng)
        self.reports.append(report)
        try:
            yield report
        finally:
            report.finish()
            if not report.data and report in self.reports:
                self.reports.remove(report)
