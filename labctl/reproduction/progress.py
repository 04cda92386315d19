"""Progress on stderr: a line for each job that ends, and at a terminal what is running."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from labctl.reproduction.jobs import ExperimentJob, JobOutcome
from labctl.reproduction.results import lines_of, tally_text
from labctl.reproduction.spreading import Watcher
from labctl.terminal import printable


@contextmanager
def showing_progress(jobs: Sequence[ExperimentJob]) -> Iterator[Watcher]:
    told = 0

    # A closed terminal, or a `tee` that Ctrl-C has ended, must not cost the report.
    def watch(ended: dict[int, JobOutcome], running: dict[int, str]) -> None:
        nonlocal told
        with suppress(OSError):
            for number, outcome in list(ended.items())[told:]:
                told += 1
                counts = tally_text(lines_of(jobs[number].experiment, [outcome]))
                line = f"[{told}/{len(jobs)}] {jobs[number].folder.name}: {counts}."
                print(printable(f"{line} {outcome.reason}".strip()), file=sys.stderr)
            if console.is_terminal:
                doing = (f"{jobs[n].folder.name} (simulated): {now}" for n, now in running.items())
                live.update(Text(printable("\n".join(doing)), style="dim"), refresh=True)

    console = Console(stderr=True)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield watch
