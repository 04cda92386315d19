"""One self-contained HTML page for some runs."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from instruments.errors import Refused
from labctl.reports.contents import population_exhibits, run_exhibits
from labctl.reports.population import populations
from labctl.storage.reader import Run
from labctl.wording import name_and_unit, origin, result_rows

_MOST_DRAWN = 12  # beyond this many runs, a run gets a line and no figures


def write_report(
    runs: Sequence[Run],
    path: str | Path,
    title: str = "labctl report",
    unreadable: Sequence[tuple[str, str]] = (),
) -> Path:
    """Never overwrites a file. `unreadable` lists files to name as left out, with the reasons."""
    path = Path(path)
    if path.exists():
        raise Refused(f"{path} already exists. Choose another name.")
    repeats = len({run.procedure for run in runs}) < len(runs)
    pooled, left_out = populations(runs) if repeats else ([], [])
    pages = jinja2.Environment(loader=jinja2.PackageLoader("labctl.reports", ""), autoescape=True)
    page = pages.get_template("report.html").render(
        title=title,
        runs=runs,
        drawn=len(runs) <= _MOST_DRAWN,
        populations=[(each, list(population_exhibits(each))) for each in pooled],
        left_out=[*unreadable, *left_out],
        exhibits=run_exhibits,
        origin=origin,
        rows=result_rows,
        name_and_unit=name_and_unit,
        data_url=_data_url,
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", errors="replace") as file:
            file.write(page)
    except OSError as error:
        raise Refused(f"{path} cannot be written: {error.strerror}. Choose another name.") from None
    return path


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=200, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
