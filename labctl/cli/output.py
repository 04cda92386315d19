"""Runs and tables on stdout."""

import shutil
import textwrap
from collections.abc import Iterable, Sequence

from labctl.analysis.key_results import key_results_in
from labctl.analysis.wording import origin, result_rows
from labctl.storage.layout import to_json
from labctl.storage.reader import Run
from labctl.terminal import printable

_SCREENFUL = 20  # rows of a summary, beyond which its start scrolls away


def print_table(rows: Iterable[Sequence[str]], title: str = "") -> None:
    """Aligned columns, of which the last wraps."""
    table = [[printable(cell) for cell in row] for row in rows]  # first, since it widens them
    if not table:
        return
    if title:
        print(f"\n{title}")
    widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)][:-1]
    room = max(shutil.get_terminal_size((120, 24)).columns - 2 - sum(widths), 40)
    for *cells, last in table:
        lead = "  " + "".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
        wrapped = textwrap.wrap(last, room, break_long_words=False, break_on_hyphens=False)
        print((lead + f"\n{' ' * len(lead)}".join(wrapped)).rstrip())


def print_outcome(run: Run) -> None:
    print(f"{run.procedure} on {run.bench}: {run.status} ({origin(run.simulated)} data)")
    print(run.path)
    print_table(rows := result_rows(run.summary), "Summary")
    print_table(result_rows(run.cost), "Cost")
    if len(rows) > _SCREENFUL:
        keys = key_results_in(run.summary)
        print_table(((each.name, f"{each.text} {each.error}") for each in keys), "Key results")


def print_json(run: Run, **extra: object) -> None:
    fields = ("procedure", "status", "simulated", "seed", "parameters", "summary", "cost")
    print(
        to_json({"file": str(run.path), **{name: getattr(run, name) for name in fields}, **extra})
    )
