"""The report page, and its table as CSV and JSON."""

from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from instruments.core.errors import LabctlError, Refused
from labctl.reports.html import png_url
from labctl.reproduction.results import Section, tally, tally_text
from labctl.reproduction.rows import Judgement
from labctl.storage.csv_tables import write_table
from labctl.storage.drafts import write_text
from labctl.storage.file_names import unused
from labctl.storage.layout import to_json


def write_reproduction(
    sections: Sequence[Section], folder: Path, seeds: range, quick: bool
) -> dict[str, Any]:
    """Returns what the JSON file holds."""
    page = unused(folder / "report.html")
    record = _record(sections, page, seeds, quick)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("labctl.reproduction", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    try:
        write_text(unused(folder / "table.json"), to_json(record))
        write_table(record["rows"], unused(folder / "table.csv"))
        text = pages.get_template("report.html").render(
            record=record,
            sections=sections,
            papers=dict.fromkeys(section.paper for section in sections),
            tally_text=tally_text,
            data_url=png_url,
            link=lambda path: path.relative_to(folder).as_posix(),
        )
        write_text(page, text)
    except (OSError, Refused) as error:
        raise LabctlError(
            f"There is no report, but the runs in {folder} are kept. {error}"
        ) from None
    return record


def _record(sections: Sequence[Section], page: Path, seeds: range, quick: bool) -> dict[str, Any]:
    counts = tally([line for section in sections for line in section.lines])
    worst = next(
        (v for v in (Judgement.STOPPED, Judgement.FAILED, Judgement.MISSED) if v in counts), None
    )
    return {
        "report": str(page),
        "status": worst or "finished",
        "simulated": True,
        "quick": quick,
        "seeds": list(seeds),
        "labctl": version("labctl"),
        "time": datetime.now().astimezone().isoformat(timespec="seconds"),
        "cpu_s": sum(section.cpu_s for section in sections),
        "counts": counts,
        "rows": [
            {
                "study": section.paper.name,
                "experiment": section.experiment.name,
                "quantity": line.quantity,
                "paper": line.paper,
                "simulated": line.simulated,
                "target": line.target,
                "verdict": line.verdict,
                "basis": line.basis,
                "value": line.value,
                "unit": line.unit,
                "reduced": line.reduced,
                "note": line.note,
            }
            for section in sections
            for line in section.lines
        ],
        "experiments": {
            section.experiment.name: {
                "paper_values": section.experiment.theirs or None,
                "cpu_s": section.cpu_s,
                "runs": [str(path) for path in section.files],
                "figures": [str(picture.path) for picture in section.pictures],
            }
            for section in sections
        },
    }
