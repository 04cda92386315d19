"""A process that performs jobs. Slow imports wait until it has begun to ignore Ctrl-C."""

import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

_BEAT = 0.5  # seconds


def serve(jobs: Connection, status: Connection) -> None:
    """Progress goes out on `status`. When its other end closes, the job in hand is stopped."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    from threadpoolctl import threadpool_limits

    from labctl.reproduction.jobs import perform

    stop, lab = threading.Event(), None

    def tell_progress() -> None:
        with suppress(OSError):
            while not status.poll(_BEAT):
                if lab and (running := lab.running):
                    status.send(f"{running.name} {running.fraction_done:.0%} {running.activity}")
        stop.set()

    threading.Thread(target=tell_progress, name="progress", daemon=True).start()
    with threadpool_limits(1, "blas"), suppress(EOFError, OSError):
        while True:
            job = jobs.recv()
            lab = job.new_lab(stop)
            jobs.send(perform(job, lab))
