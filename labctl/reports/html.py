"""One self-contained HTML page for some runs."""

import base64
import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from instruments.errors import Refused
from labctl.reports.figures import draw
from labctl.storage.reader import Run
from labctl.wording import origin, result_rows


def write_report(runs: Sequence[Run], path: str | Path, title: str = "labctl report") -> Path:
    """Never overwrites a file."""
    path = Path(path)
    pages = jinja2.Environment(loader=jinja2.PackageLoader("labctl.reports", ""), autoescape=True)
    page = pages.get_template("report.html").render(
        title=title, runs=runs, origin=origin, rows=result_rows, figures=_figures
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(page)
    except OSError as error:
        raise Refused(f"{path} cannot be written: {error.strerror}. Choose another name.") from None
    return path


def _figures(run: Run) -> list[tuple[str, str]]:
    figures = []
    for plot in run.plots:
        with suppress(Refused):  # a run that was cut short has nothing for some of its plots
            figures.append((plot.title, _data_url(draw(run, plot))))
    return figures


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=200, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
