"""The state that commands act on: modules, settings, buffers, status and the running test."""

import re
from collections.abc import Generator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit, PortState
from simulated_backends.emulators.k4200.cabling import TO_PULSE, RpmCabling
from simulated_backends.emulators.k4200.errors import TEST_RUNNING, UNFLAGGED, require
from simulated_backends.emulators.k4200.pmu.digitiser import PmuDigitiser
from simulated_backends.emulators.k4200.settings import (
    COMMON,
    CONSTANT,
    CvuSettings,
    Definition,
    PmuSettings,
    PulseChannel,
    SourceOnlyChannel,
    SystemSettings,
)
from simulated_backends.emulators.k4200.smu import (
    CURRENT,
    OVERFLOW,
    SPEEDS,
    VOLTAGE,
    K4200SmuChannel,
    SmuOutput,
)
from simulated_backends.emulators.k4200.syntax import look_up
from simulated_backends.emulators.k4200.variants import AS_4145

_T = TypeVar("_T")
Work = Generator[float, float, _T]
"""Takes time. It yields the seconds it needs next, and is sent how many have passed."""

DATA_READY, SYNTAX_ERROR, BUSY, SERVICE_REQUEST = 1, 2, 16, 64
SMU_TEST, PMU_TEST, CVU_TEST, SOURCE_ONLY = "SMU", "PMU", "CVU", "source-only"
INTERLOCKED_ABOVE = 21.0


class StoredReading(NamedTuple):
    status: str
    value: float


class K4200State:
    def __init__(
        self,
        circuit: Circuit,
        clock: Clock,
        rng: np.random.Generator,
        cabling: RpmCabling,
        smus: Sequence[K4200SmuChannel],
        digitisers: Mapping[int, PmuDigitiser],
        cvu: bool,
        version: str,
        delimiter: str,
        variants: frozenset[str],
    ) -> None:
        self.circuit, self.clock, self.rng, self.cabling = circuit, clock, rng, cabling
        self.smus, self.digitisers, self.cvu_fitted = smus, digitisers, cvu
        self.version, self.delimiter = version, delimiter
        release = tuple(map(int, re.findall(r"\d+", version)[:2]))
        self.scs = release >= (6,)  # KTEI's versions, as against Clarius' 1.x
        self.has_pmu_commands = not self.scs and release >= (1, 13)
        self.interlock_open = False
        self.variants = variants
        self.emulating_4145 = AS_4145 in variants
        self.seems_idle_until = 0.0
        self.last_error = 0
        self.flags = 0
        self.running: str | None = None
        self._job: Work[None] | None = None
        self._needed = 0.0
        self.reset()

    def reset(self) -> None:
        self.stop()
        for smu in self.smus:
            smu.reset()
        for port in list(self.cabling.drives):
            self.cabling.drive(port, None)
        for channel in self.cabling.routes:
            self.cabling.route(channel, TO_PULSE)
        self.page = "DE"
        self.roles = {f"SMU{smu.number}": smu for smu in self.smus}
        self.speed = SPEEDS[2]
        self.digits = 7
        self.request_on_data = False
        self.system = SystemSettings(
            {
                n: Definition({VOLTAGE: f"V{n}", CURRENT: f"I{n}"}, COMMON, CONSTANT)
                for n in range(1, len(self.smus) + 1)
            }
        )
        self.source_only = {channel: SourceOnlyChannel() for channel in self.digitisers}
        self.cvu = CvuSettings()
        self.reset_pmu()
        self.clear_buffer()

    def reset_pmu(self) -> None:
        self.pmu = PmuSettings({channel: PulseChannel() for channel in self.digitisers})
        for digitiser in self.digitisers.values():
            digitiser.clear()

    def clear_buffer(self) -> None:
        self.buffer: dict[str, list[StoredReading]] = {}
        self.stamps: dict[int, list[float]] = {}
        self.cvu_data: list[dict[str, tuple[float, ...]]] = []
        self.flags &= ~DATA_READY

    def record_error(self, code: int) -> None:
        self.last_error = code
        if code not in UNFLAGGED:
            self.flags |= SYNTAX_ERROR | SERVICE_REQUEST

    def announce_data(self) -> None:
        self.flags |= DATA_READY | SERVICE_REQUEST * self.request_on_data

    def poll(self) -> int:
        if self.clock.now() < self.seems_idle_until:
            return 0
        flags, self.flags = self.flags, 0
        return flags | BUSY * (self.running not in (None, SOURCE_ONLY))

    def smu(self, number: int) -> K4200SmuChannel:
        return look_up(self.roles, f"SMU{number}")

    def allowed(self, smu: K4200SmuChannel, output: SmuOutput) -> SmuOutput:
        output = smu.settable(output)
        require(not self.interlock_open or output.voltage_range_needed <= INTERLOCKED_ABOVE)
        return output

    def require_idle(self) -> None:
        require(self.running is None, TEST_RUNNING)

    def start(self, kind: str, job: Work[None]) -> None:
        self.require_idle()
        self._needed = next(job)
        self.running, self._job = kind, job

    def stop(self, kind: str | None = None) -> None:
        """The sample sees the outputs as they were until now; then the job puts them to rest."""
        if self._job and kind in (None, self.running):
            job, self._job, self.running = self._job, None, None
            self.catch_up()
            job.close()

    def catch_up(self) -> None:
        self.circuit.catch_up(self.clock.now())

    def play_until(self, time: float) -> bool:
        while self._job:
            if (passed := time - self.circuit.time) < self._needed:
                return True
            try:
                self._needed = self._job.send(passed)
            except StopIteration:
                self._job = self.running = None
        return False

    def wait_for(self, work: Work[_T]) -> _T:
        """Do work before the next command is read. Source-only pulses pause meanwhile."""
        require(self.running in (None, SOURCE_ONLY), TEST_RUNNING)
        try:
            while True:
                self.clock.wait(next(work))
        except StopIteration as finished:
            result: _T = finished.value
            return result

    def elapse(self, duration: float) -> Work[dict[str, PortState]]:
        """Run the circuit, once the clock has got that far."""
        yield duration
        return self.circuit.run(duration)

    def measure(
        self, wanted: Sequence[tuple[K4200SmuChannel, str]]
    ) -> Work[tuple[list[StoredReading], bool]]:
        """Settle, then read all at once. Also says whether any SMU was in compliance."""
        seen_by, speed = self.cabling.seen_by, self.speed
        shortest = speed.settling(1.0)
        states = yield from self.elapse(shortest)
        ranges = [
            smu.range_for(CURRENT, seen_by(smu.port, states).current)
            for smu, quantity in wanted
            if quantity == CURRENT
        ]
        if (longer := speed.settling(min(ranges, default=1.0)) - shortest) > 0:
            yield from self.elapse(longer)
        states = yield from self.elapse(speed.aperture)
        noise = self.circuit.noise(1, speed.aperture, speed.aperture)
        limited = [smu for smu in self.smus if smu.in_compliance(seen_by(smu.port, states))]
        readings = []
        for smu, quantity in wanted:
            voltage, current, held, _ = seen_by(smu.port, states)
            if smu.port in noise and not held:
                current += float(noise[smu.port][0])
            value = smu.digitise(quantity, current if quantity == CURRENT else voltage, speed)
            status = "V" if value == OVERFLOW else "C" if smu in limited else "NT"[bool(limited)]
            readings.append(StoredReading(status, value))
        return readings, bool(limited)
