"""A system-mode test: a sweep, or sampling if every channel is constant."""

import copy
import itertools

from simulated_backends.emulators.k4200.errors import KxciError, require
from simulated_backends.emulators.k4200.mainframe import (
    INTERLOCKED_ABOVE,
    K4200State,
    StoredReading,
    Work,
)
from simulated_backends.emulators.k4200.settings import COMMON, CONSTANT, VAR1, VAR2, KxciSource
from simulated_backends.emulators.k4200.smu import CURRENT, VOLTAGE, SmuOutput
from simulated_backends.emulators.k4200.syntax import look_up
from simulated_backends.emulators.k4200.variants import SHARED_BUFFER, UNSTORED_STOP

_BUFFER = 4096
_AT_ZERO = {VOLTAGE: KxciSource(VOLTAGE, (0.0,), 0.105), CURRENT: KxciSource(CURRENT, (0.0,), 20.0)}


class SmuTest:
    def __init__(self, frame: K4200State) -> None:
        self._frame = frame
        self._settings = settings = copy.deepcopy(frame.system)
        self._channels = channels = dict(sorted(settings.channels.items()))
        self._smus = {n: frame.smu(n) for n in channels}
        self._outputs = {n: self._plan(n) for n in channels}
        self._columns = {
            name: (n, quantity) for n in channels for quantity, name in channels[n].names.items()
        }
        require(channels and len(self._columns) == 2 * len(channels))
        shown = settings.listed if settings.list_display else settings.plotted.values()
        self._measured = [name for name in self._columns if name in shown]

        self._sampling = all(each.function == CONSTANT for each in channels.values())
        swept, stepped = (
            {len(self._outputs[n]) for n in channels if channels[n].function == function}
            for function in (VAR1, VAR2)
        )
        require(self._sampling or (len(swept) == 1 and len(stepped) <= 1))
        self._points, self._steps = max(swept, default=settings.readings), max(stepped, default=1)

    def _source(self, number: int) -> KxciSource | None:
        settings, channels = self._settings, self._channels
        defined = channels[number]
        if defined.mode == COMMON:
            return _AT_ZERO[VOLTAGE]
        if defined.function == CONSTANT:
            constant = settings.constants.get(number, _AT_ZERO[defined.forced])
            return constant if constant.quantity == defined.forced else _AT_ZERO[defined.forced]
        if defined.function == VAR1:
            return settings.lists.get(number, settings.sweep)
        if defined.function == VAR2:
            index = sum(channels[n].function == VAR2 for n in channels if n <= number)
            return look_up(settings.steps, index)
        return next((self._source(n) for n in channels if channels[n].function == VAR1), None)

    def _plan(self, number: int) -> list[SmuOutput]:
        source = self._source(number)
        if source is None or source.quantity != self._channels[number].forced:
            raise KxciError
        return [
            self._frame.allowed(
                self._smus[number], SmuOutput(source.quantity, x, source.compliance)
            )
            for x in source.levels
        ]

    def run(self) -> Work[None]:
        frame, times = self._frame, self._settings.times
        origin = frame.circuit.time
        for role, smu in frame.roles.items():
            if role.startswith("SMU") and smu not in self._smus.values():
                smu.turn_off()
        wanted = [
            (self._smus[n], what) for n, what in map(self._columns.__getitem__, self._measured)
        ]
        points = itertools.product(range(self._steps), range(self._points))
        room = _BUFFER // max(len(wanted), 1) if SHARED_BUFFER in frame.variants else None
        try:
            for step, point in itertools.islice(points, room):
                if not self._force(step, point):
                    break
                wait = times["WT" if self._sampling else "HT"] * (point == 0)
                yield from frame.elapse(wait + times["DT"] * (not self._sampling))
                began = frame.circuit.time
                readings, limited = yield from frame.measure(wanted)
                spare = times["IN"] - (frame.circuit.time - began)
                if self._sampling and spare < -1e-6:
                    readings = [reading._replace(status="L") for reading in readings]
                leaving = limited and self._settings.exit_on_compliance
                if not (leaving and UNSTORED_STOP in frame.variants):
                    self._store(dict(zip(self._measured, readings, strict=True)), origin)
                if leaving:
                    break
                if self._sampling and spare > 0 and point + 1 < self._points:
                    yield from frame.elapse(spare)
        finally:
            for number, smu in self._smus.items():
                if self._settings.standby.get(number):
                    smu.turn_off()
            frame.announce_data()

    def _force(self, step: int, point: int) -> bool:
        """False if the interlock has since opened and forbids the point."""
        for number, outputs in self._outputs.items():
            output = outputs[{VAR2: step, CONSTANT: 0}.get(self._channels[number].function, point)]
            if self._frame.interlock_open and output.voltage_range_needed > INTERLOCKED_ABOVE:
                return False
            self._smus[number].force(output)
        return True

    def _store(self, readings: dict[str, StoredReading], origin: float) -> None:
        """A name that is not measured holds the programmed level, or else an exact zero."""
        frame = self._frame
        for name, (number, quantity) in self._columns.items():
            output = self._smus[number].output
            level = output.level if output and output.quantity == quantity else 0.0
            frame.buffer.setdefault(name, []).append(readings.get(name, StoredReading("N", level)))
        for number in self._channels:
            frame.stamps.setdefault(number, []).append(frame.circuit.time - origin)
