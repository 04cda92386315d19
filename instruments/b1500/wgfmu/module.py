"""The WGFMU's channels and their RSUs: taking the probes, playing a run, and stopping safely."""

import math
import pickle
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from instruments.b1500.wgfmu.library import WgfmuLibrary
from instruments.b1500.wgfmu.loading import ChannelSequence, load, sequence_of
from instruments.b1500.wgfmu.programs import LONGEST_RUN, WgfmuRun
from instruments.b1500.wgfmu.setups import RANGE_CHANGE, SMU, ChannelSetup
from instruments.core.clock import Clock
from instruments.core.errors import InstrumentError
from instruments.core.roles import Floats

_COMPLETED, _DONE, _RUNNING, _ILLEGAL = 10000, 10001, 10002, 10005
_NOT_RUNNING = -13
_RELAY_SETTLING = 0.03  # seconds. The RSU's own is not documented.
_INITIALISATIONS = 50  # in a session: about 150 have been seen to end one
_PAGE = 2500  # values, which take about 0.1 s
_QUICKEST_POLL, _WORTH_SPLITTING, _POLL = 1e-3, 0.02, 0.1
_LONGEST_DELAY = LONGEST_RUN + 0.1  # of a stop
_PATIENCE = 5.0


class WgfmuValues(NamedTuple):
    """Some values of a run. Currents flow into the device, and what is out of range is NaN."""

    start: float  # of the run, on the bench's clock
    time: Floats  # from then
    values: dict[str, Floats]  # by terminal


class Wgfmu:
    """Its channels rest at 0 V between runs, until an SMU wants the probes back."""

    def __init__(self, library: WgfmuLibrary, clock: Clock) -> None:
        self.library = library
        self.clock = clock
        self.current_sign = 1  # if the library counts a current out of a channel as positive
        self._initialisations = _INITIALISATIONS  # so that a session is due
        self._released = False  # every RSU is known to be with its SMU
        self._settings: dict[int, dict[str, int]] = {}  # of the channels that are connected
        self._loaded: dict[int, ChannelSequence] = {}
        word = library.link.word_left  # a dead program's run, if this is its guardian
        self._run: WgfmuRun | None = pickle.loads(word) if word else None

    def play(self, run: WgfmuRun, setups: Mapping[str, ChannelSetup]) -> Iterator[WgfmuValues]:
        """Play it once, and fetch its values as they come. A stop lets a brief run end."""
        clock, measured = self.clock, {n: each for n, each in setups.items() if each.full_scale}
        self._prepare(run, setups)
        clock.check_stop()
        self._run = run
        if run.duration > LONGEST_RUN:  # the guardian waits for the end of any other
            self.library.link.leave_word(pickle.dumps(run))
        self.library.call("execute")
        start, times = clock.now(), run.value_times() if measured else np.empty(0)
        end, ended, ready, fetched = start + run.duration, False, 0, 0
        while not ended or fetched < len(times):
            if ready == fetched and not ended:
                self._wait(start + float(times[fetched]) if fetched < len(times) else end, end)
                ended = clock.now() >= end and self._has_ended(end + run.duration / 2 + _PATIENCE)
                if fetched < len(times):
                    ready = min(self._count(each, len(times), ended) for each in measured.values())
            if count := min(ready - fetched, _PAGE):
                values = {n: self._fetch(each, fetched, count) for n, each in measured.items()}
                yield WgfmuValues(start, times[fetched : fetched + count], values)
                fetched += count
            if end - clock.now() > LONGEST_RUN or len(times) - fetched > _PAGE:
                clock.check_stop()

    def release(self) -> None:
        """Give the probes back to the SMUs."""
        if not self._released:
            self.initialise()
            self.clock.sleep(_RELAY_SETTLING)

    def turn_off(self, *, new_session: bool = False) -> None:
        """End any run where that is harmless, reset every channel, and confirm it."""
        if new_session:
            self._initialisations, self._released = _INITIALISATIONS, False
        if self._released:
            return
        self._renew_session()
        try:
            self._end_run()
        finally:
            self.initialise()
        self.clock.wait(_RELAY_SETTLING)

    def _end_run(self) -> None:
        try:
            status, elapsed, total = self.library.call("getStatus")
        except InstrumentError:
            self.clock.wait(_LONGEST_DELAY)  # in which a run with no pause ends by itself
            raise
        if status in (_RUNNING, _ILLEGAL):
            self.clock.wait(self._delay_of_abort(elapsed, total))
            self.library.call("abort", tolerated=(_NOT_RUNNING,))

    def _delay_of_abort(self, elapsed: float, total: float) -> float:
        """A brief pulse is never stretched, however long the wait for a pause is."""
        run, left = self._run, total - elapsed
        if run is None or not math.isclose(run.duration, total, rel_tol=1e-3):
            return left if left <= _LONGEST_DELAY else 0.0
        delay = run.until_pause(elapsed)
        return delay if delay <= _LONGEST_DELAY or run.has_brief_pulses else 0.0

    def initialise(self) -> None:
        """It is the only documented way to send an RSU back to its SMU."""
        self._loaded = {}
        self._initialisations += 1
        self.library.call("initialize")
        modes = [self.library.call("getOperationMode", n)[0] for n in self._settings]
        if set(modes) - {SMU} or self.library.call("getStatus")[0] in (_RUNNING, _ILLEGAL):
            raise InstrumentError("The WGFMU still reports a channel on.")
        self._released, self._settings, self._run = True, {}, None

    def _renew_session(self) -> None:
        if self._initialisations >= _INITIALISATIONS:
            self.library.start_session()
            self._initialisations = 0

    def _prepare(self, run: WgfmuRun, setups: Mapping[str, ChannelSetup]) -> None:
        """Send only what has changed. Relays move at 0 V, and settle before the run."""
        library = self.library
        channels = {each.channel: (name, each) for name, each in setups.items()}
        if self._settings.keys() - channels.keys():
            self.release()
        if self._released:
            self._renew_session()
        self._released, settling = False, 0.0
        sequences = {number: sequence_of(run, *each) for number, each in channels.items()}
        if sequences != self._loaded:
            self._loaded = {}
            load(library, sequences)
            self._loaded = sequences
        for number, (_, setup) in channels.items():
            before = self._settings.setdefault(number, {})
            changes = dict(pair for pair in setup.settings().items() if pair not in before.items())
            for setter, value in changes.items():
                library.call(setter, number, value)
                relay = setter == "setOperationMode"
                settling = max(settling, _RELAY_SETTLING if relay else RANGE_CHANGE)
            if not before:
                library.call("connect", number)
            self._settings[number] = before | changes
        if settling:
            library.call("update")
            self.clock.sleep(settling)

    def _wait(self, due: float, end: float) -> None:
        """Until the next value is `due`. The waits shorten, to leave few values for the end."""
        now = self.clock.now()
        if min(due, end - LONGEST_RUN) - now > _POLL:
            self.clock.sleep(min(due, end - LONGEST_RUN) - now)
            return
        left = end - now
        step = left if left < _WORTH_SPLITTING else max(min(0.8 * left, _POLL), due - now)
        self.clock.wait(max(min(step, LONGEST_RUN), _QUICKEST_POLL))

    def _has_ended(self, deadline: float) -> bool:
        status = self.library.call("getStatus")[0]
        if status not in (_COMPLETED, _DONE, _RUNNING):
            raise InstrumentError(
                f"The WGFMU's run ended early, with status {status}. Check that no other program "
                "is using the instrument."
            )
        if status != _COMPLETED and self.clock.now() > deadline:
            raise InstrumentError("The WGFMU is still playing long after it was due to end.")
        return bool(status == _COMPLETED)

    def _count(self, setup: ChannelSetup, expected: int, ended: bool) -> int:
        taken, total = self.library.call("getMeasureValueSize", setup.channel)
        if total != expected or not ended * expected <= taken <= expected:
            raise InstrumentError(
                f"The WGFMU has {taken} of {total} values on channel {setup.channel}, where "
                f"{expected} were asked for. Please report this, with a transcript."
            )
        return int(taken)

    def _fetch(self, setup: ChannelSetup, first: int, count: int) -> Floats:
        """There is no flag for a value beyond the range, so one that reaches its end is NaN."""
        _, listed = self.library.call("getMeasureValues", setup.channel, first, count)
        if len(listed) != count:
            raise self.library.link.garbled(f"{len(listed)} of {count} values")
        values = np.array(listed, float) * (self.current_sign if setup.amperes else 1)
        # A channel can force the whole of its voltage range, and reads a little beyond it.
        most = setup.amperes or 1.02 * (setup.volts or 0.0)
        return np.where(np.abs(values) < most, values, np.nan)
