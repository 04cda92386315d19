"""A progress bar on stderr."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from labctl.benches.operators import ASKING
from labctl.terminal import printable
from procedures.framework.procedure import Procedure


@contextmanager
def progress_bar(procedure: Procedure) -> Iterator[None]:
    """A thread of its own looks at the procedure, so a blocked console cannot stall the run."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    done = threading.Event()
    drawing = threading.Thread(target=_draw, args=(procedure, done), name="progress", daemon=True)
    drawing.start()
    try:
        yield
    finally:
        done.set()
        drawing.join(timeout=1)


def _draw(procedure: Procedure, done: threading.Event) -> None:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TextColumn

    badge = "simulated" if procedure.bench.simulated else "LIVE"
    with Progress(
        *Progress.get_default_columns(),
        TextColumn("{task.fields[activity]}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(escape(printable(f"{procedure.name} ({badge})")), total=1, activity="")
        while not done.wait(0.2):
            if ASKING.is_set():
                bar.stop()
                continue
            bar.start()
            activity = printable(procedure.activity)
            bar.update(task, completed=procedure.fraction_done, activity=activity, refresh=True)
