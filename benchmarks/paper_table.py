"""The table that sets a paper's values beside ours."""

from collections.abc import Iterable
from typing import NamedTuple

from rich.console import Console
from rich.table import Table


class Row(NamedTuple):
    quantity: str
    paper: str
    ours: str
    fitted: str
    met: bool | None  # None where the paper gives nothing to meet


def print_rows(title: str, rows: Iterable[Row]) -> None:
    table = Table("Quantity", "Paper", "Ours (simulated)", "Fitted", "Met", title=title)
    for row in rows:
        table.add_row(*row[:4], {True: "yes", False: "NO", None: ""}[row.met])
    Console().print(table)
