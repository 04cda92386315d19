"""A process that performs a pool's tasks. Slow imports wait until it has begun to ignore Ctrl-C."""

import signal
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from procedures.framework.procedure import Procedure

_BEAT = 0.5  # seconds


@dataclass
class Oversight:
    """Lets a task be stopped, and show how far its present run is."""

    stop: threading.Event = field(default_factory=threading.Event)
    running: "Procedure | None" = None

    def follow(self, procedure: "Procedure", session: object) -> None:
        self.running = procedure


def serve(tasks: Connection, status: Connection) -> None:
    """Progress goes out on `status`. When its other end closes, the task in hand is stopped."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    from threadpoolctl import threadpool_limits

    oversight = Oversight()

    def tell_progress() -> None:
        with suppress(OSError):
            while not status.poll(_BEAT):
                if running := oversight.running:
                    status.send(f"{running.name} {running.fraction_done:.0%} {running.activity}")
        oversight.stop.set()

    threading.Thread(target=tell_progress, name="progress", daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            perform, task = tasks.recv()
            try:
                with threadpool_limits(1, "blas"):  # the other cores have workers of their own
                    outcome = perform(task, oversight)
            except Exception as error:
                error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                outcome = error
            oversight.running = None
            tasks.send(outcome)
