import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pytest

import labctl


@pytest.fixture
def imported():
    """`imported("V,I\\n0,0\\n", current="I")` gives the run."""

    def run(content, name="table.csv", **options):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return labctl.import_file(name, **options)

    return run


@pytest.fixture
def loop():
    """The set and reset sweeps of a cell that has 1 kΩ when on and 100 kΩ when off."""

    def sweeps(set_at=1.0, reset_at=-0.8):
        out = np.linspace(0, 1.5, 31).round(2)
        there_and_back, returning = np.r_[out, out[::-1]], np.arange(62) >= 31
        is_on = returning | (there_and_back >= set_at)
        is_off = returning | (-there_and_back <= reset_at)
        return (
            (there_and_back, there_and_back / np.where(is_on, 1e3, 1e5 + set_at)),
            (-there_and_back, -there_and_back / np.where(is_off, 1e5, 1e3 + reset_at)),
        )

    return sweeps


@pytest.fixture
def workbook():
    """Writes sheets of rows as the smallest .xlsx that a reader accepts."""

    def cell(value, place):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return "" if value is None else f'<c r="{place}"><v>{float(value)!r}</v></c>'

    def sheet(rows):
        if isinstance(rows, str):
            return rows
        return "".join(
            f'<row r="{r}">{"".join(cell(v, f"{chr(65 + c)}{r}") for c, v in enumerate(row))}</row>'
            for r, row in enumerate(rows, 1)
        )

    def write(sheets, name="book.xlsx"):
        office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        listed = links = ""
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as book:
            for n, (title, rows) in enumerate(sheets.items(), 1):
                listed += f'<sheet name="{title}" sheetId="{n}" r:id="r{n}"/>'
                links += f'<Relationship Id="r{n}" Type="{office}/worksheet" '
                links += f'Target="worksheets/s{n}.xml"/>'
                data = f"<worksheet><sheetData>{sheet(rows)}</sheetData></worksheet>"
                book.writestr(f"xl/worksheets/s{n}.xml", data)
            index = f'<workbook xmlns:r="{office}"><sheets>{listed}</sheets></workbook>'
            book.writestr("xl/workbook.xml", index)
            book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
            root = f'<Relationship Id="r" Type="{office}/officeDocument" Target="xl/workbook.xml"/>'
            book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        return Path(name)

    return write
