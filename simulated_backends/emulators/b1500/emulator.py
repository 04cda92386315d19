"""The bus side: lines in, commands in order, replies and data out, all in the clock's time."""

from collections import deque
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit

# Importing a module of commands adds them to the table.
from simulated_backends.emulators.b1500 import learn, spgu, system, trigger  # noqa: F401
from simulated_backends.emulators.b1500.channels import B1500SmuChannel, BiasChannel
from simulated_backends.emulators.b1500.errors import FlexError
from simulated_backends.emulators.b1500.mainframe import B1500State
from simulated_backends.emulators.b1500.output import Message
from simulated_backends.emulators.b1500.syntax import Command, Job
from simulated_backends.emulators.base import Emulator, Reply

_MESSAGE_TIME = 1e-3
_BYTES_PER_SECOND = 400e3
_LONGEST_LINE = 256
_SEND_ALONE = {"BC", "*RST", "FMT"}
_ABORT = Command("AB", "")
_SHORTEST_WAIT = 1e-6  # gets past a moment that rounding left just ahead


class B1500Emulator(Emulator):
    """Commands run one after another, and those that take time do so as the clock advances.

    Where the documents are silent it takes the harsher reading: the rest of a line runs after an
    error, `AB` does not stop the SPGU, and `AB` waits if a command is queued ahead of it.
    """

    def __init__(
        self,
        circuit: Circuit,
        clock: Clock,
        rng: np.random.Generator,
        modules: Mapping[int, str],
        selectors: Mapping[int, tuple[int, int]] = MappingProxyType({}),
    ) -> None:
        """`modules` maps slots to models; `selectors` maps 16440A ports to (SMU, SPGU) channels."""
        self._circuit, self._clock = circuit, clock
        self._catch_up()
        self._frame = B1500State(circuit, rng, modules, selectors)
        self._postponed = ""
        self._queue: deque[Command] = deque()
        self._job: Job | None = None
        self._needed = 0.0  # seconds that the job is waiting for
        circuit.players.append(self)

    def write(self, data: bytes) -> None:
        self._transfer(len(data))
        self._catch_up()
        for line in data.decode("ascii", "replace").removesuffix("\n").split("\n"):
            self._receive(line)
            self.play_until(self._clock.now())

    def read(self, count: int, timeout: float, terminator: bytes | None = None) -> Reply:
        deadline = self._clock.now() + timeout
        self._catch_up()
        while (reply := self._talk(count, terminator)) is None:
            now = self._clock.now()
            if now >= deadline:
                raise TimeoutError(f"The B1500A had nothing to send within {timeout:g} s.")
            until = min(self._next_chance(count, terminator), deadline)
            self._clock.wait(max(until - now, 0.0) + _SHORTEST_WAIT)
            self._catch_up()
        self._transfer(len(reply.data))
        return reply

    def clear(self) -> None:
        self._transfer(0)
        self._reset()

    def status_byte(self) -> int:
        self._transfer(0)
        self._catch_up()
        return system.status_byte(self._frame, ready=self._job is None)

    def play_until(self, time: float) -> bool:
        while self._job or self._queue:
            try:
                if self._job is None:
                    self._start(self._queue.popleft())
                elif (passed := time - self._circuit.time) >= self._needed:
                    self._needed = self._job.send(passed)
                else:
                    return True
            except StopIteration:
                self._job = None
            except FlexError as rejected:
                self._job = None
                self._frame.queue_error(rejected.code)
        if self._frame.pulsing and time > self._circuit.time:
            self._frame.run(time - self._circuit.time)
        return False

    @property
    def outputs_on(self) -> bool:
        self._catch_up()
        return any(channel.on for channel in self._frame.channels.values())

    @property
    def interlock_open(self) -> bool:
        return self._frame.interlock_open

    @interlock_open.setter
    def interlock_open(self, opened: bool) -> None:
        self._catch_up()
        frame = self._frame
        frame.interlock_open = opened
        levels = [smu.output.highest_voltage for smu in frame.every(B1500SmuChannel) if smu.on]
        levels += [abs(c.level) for c in frame.channels.values() if isinstance(c, BiasChannel)]
        if self._job or frame.pulsing:
            levels.append(frame.planned_voltage)
        if opened and max(levels, default=0.0) > frame.interlock_threshold:
            self._reset()
            frame.queue_error(310)

    def queue_error(self, code: int) -> None:
        self._frame.queue_error(code)

    def _transfer(self, size: int) -> None:
        self._clock.wait(_MESSAGE_TIME + size / _BYTES_PER_SECOND)

    def _catch_up(self) -> None:
        self._circuit.catch_up(self._clock.now())

    def _receive(self, line: str) -> None:
        line, self._postponed = self._postponed + line, ""
        if len(line) + len("\n") > _LONGEST_LINE:
            self._frame.queue_error(150)
            return
        if (line := line.strip()).endswith(";"):
            self._postponed = line
            return
        commands = [Command.parse(text) for text in line.split(";") if text.strip()]
        if _ABORT in commands:
            if not self._queue:
                self._abort()
        elif len(commands) > 1 and any(command.header in _SEND_ALONE for command in commands):
            self._frame.queue_error(103)
        else:
            self._queue.extend(commands)

    def _start(self, command: Command) -> None:
        if not self._frame.pulsing:
            self._frame.planned_voltage = 0.0
        result = command.execute(self._frame)
        if isinstance(result, str):
            self._frame.reply = Message(f"{result}\r\n".encode())
        elif result is not None:
            self._needed = next(result)
            self._job = result

    def _abort(self) -> None:
        """The sample sees the outputs as they were until now; then the job puts them to rest."""
        job, self._job = self._job, None
        self._catch_up()
        if job:
            job.close()

    def _reset(self) -> None:
        self._catch_up()
        self._postponed = ""
        self._queue.clear()
        self._abort()
        self._frame.reset()

    @property
    def _query_queued(self) -> bool:
        return any(command.header.endswith("?") for command in self._queue)

    def _talk(self, count: int, terminator: bytes | None) -> Reply | None:
        """A query's reply goes before any data, even while the query is still queued."""
        frame = self._frame
        if frame.reply:
            reply = frame.reply.take(count, terminator)
            if not frame.reply.data:
                frame.reply = None
            return reply
        if not frame.reports or self._query_queued:
            return None
        reply = frame.reports[0].take(count, terminator)
        if reply and reply.end:
            frame.reports.popleft()
        return reply

    def _next_chance(self, count: int, terminator: bytes | None) -> float:
        """The first time at which a waiting read could be served."""
        if self._job is None:
            return np.inf
        now = self._circuit.time
        if not (reports := self._frame.reports):
            return now + self._needed
        if self._query_queued:  # its reply comes after the last point
            count, terminator = 2**40, None
        return max(now + self._needed, reports[-1].not_before(now, count, terminator))
