"""One self-contained HTML page for some runs."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from instruments.core.errors import Refused
from labctl.analysis.wording import origin, result_rows
from labctl.plotting import Figure
from labctl.plotting.printing import image_of
from labctl.reports.contents import population_exhibits, run_exhibits
from labctl.reports.population import populations, worth_pooling
from labctl.reports.selection import Given, named, select
from labctl.storage.drafts import require_free_name, write_text

_MOST_DRAWN = 12  # beyond this many runs, a run gets a line and no figures


def write_report(
    runs: Given,
    path: str | Path,
    title: str = "labctl report",
    unreadable: Sequence[tuple[str, str]] = (),
) -> Path:
    """Write runs, their files or folders of them as one page. Never overwrites a file.

    `unreadable` lists more files to name as left out, with the reasons.
    """
    path = Path(path)
    if path.suffix.lower() in (".pdf", ".svg"):
        raise Refused(f"A report is HTML, not {path.suffix}. For figures, add --figures FOLDER.")
    require_free_name(path)
    chosen, missing = select(runs)
    pooled, left_out = populations(chosen) if worth_pooling(chosen) else ([], [])
    pages = jinja2.Environment(loader=jinja2.PackageLoader("labctl.reports", ""), autoescape=True)
    page = pages.get_template("report.html").render(
        title=title,
        runs=named(chosen),
        drawn=len(chosen) <= _MOST_DRAWN,
        populations=pooled,
        left_out=[*unreadable, *missing, *(left_out if pooled or len(chosen) > 1 else ())],
        population_exhibits=population_exhibits,
        run_exhibits=run_exhibits,
        origin=origin,
        rows=result_rows,
        data_url=data_url,
    )
    return write_text(path, page)


def data_url(figure: Figure) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(image_of(figure, 'svg', 200)).decode()}"
