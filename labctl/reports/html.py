"""One self-contained HTML page for some runs."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from instruments.core.errors import Refused
from labctl.analysis.figures import imported_results
from labctl.analysis.wording import origin, result_rows
from labctl.catalogue.selecting import Runs
from labctl.plotting import Figure, PrintStyle
from labctl.plotting.printing import image_of
from labctl.reports.contents import MOST_DRAWN, Contents
from labctl.reports.exhibits import run_exhibits
from labctl.storage.drafts import require_free_name, write_text

_TITLE = "labctl report"


def write_report(
    runs: Runs, path: str | Path, title: str = _TITLE, unreadable: Sequence[tuple[str, str]] = ()
) -> Path:
    """Write runs, their files or folders of them as one page. Never overwrites a file.

    `unreadable` lists more files to name as left out, with the reasons.
    """
    require_page_name(Path(path))
    contents = Contents(runs)
    contents.left_out[:0] = unreadable
    return write_page(contents, Path(path), title)


def require_page_name(path: Path) -> None:
    if path.suffix.lower() in (".pdf", ".svg", ".png"):
        raise Refused(f"A report is HTML, not {path.suffix}. For figures, add --figures FOLDER.")
    require_free_name(path)


def write_page(contents: Contents, path: Path, title: str = _TITLE) -> Path:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("labctl.reports", ""), autoescape=True)
    page = pages.get_template("report.html").render(
        title=title,
        contents=contents,
        alone=contents.alone,
        all_drawn=len(contents.runs) <= MOST_DRAWN,
        journal=PrintStyle(),
        run_exhibits=run_exhibits,
        imported_results=imported_results,
        origin=origin,
        rows=result_rows,
        data_url=data_url,
    )
    return write_text(path, page)


def data_url(figure: Figure, style: PrintStyle | None = None) -> str:
    image = image_of(figure, "svg", 200, style)
    return f"data:image/svg+xml;base64,{base64.b64encode(image).decode()}"


def png_url(path: Path) -> str:
    return f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"
