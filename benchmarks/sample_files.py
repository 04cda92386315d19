"""Made-up files in each layout that `labctl import` reads, of any size."""

import json
import zipfile
from pathlib import Path

import numpy as np

POINTS = 200  # of one loop


def loops(cycles: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Voltage and current of a cell that sets near 1 V and resets near -0.8 V."""
    rng, phase = np.random.default_rng(seed), np.arange(POINTS) / POINTS
    voltage = np.interp(phase, [0, 0.25, 0.75, 1], [0, 1.5, -1.5, 0])
    sets, resets = rng.normal([[1 / 6], [0.5 + 0.8 / 6]], 0.01, (2, cycles))[..., None]
    on, off = rng.lognormal(np.log([[3e3], [1e5]]), 0.2, (2, cycles))[..., None]
    current = voltage / np.where((phase > sets) & (phase < resets), on, off)
    return np.tile(voltage, cycles), rng.normal(np.minimum(current, 3e-4), 1e-8).ravel()


def lines(pattern: str, *columns: np.ndarray) -> str:
    return "".join(map(pattern.format, *(each.tolist() for each in columns)))


def sweeps(cycles: int, seed: int = 0) -> str:
    cycle = np.repeat(np.arange(cycles), POINTS)
    return "cycle,V,I\n" + lines("{},{:.4f},{:.5e}\n", cycle, *loops(cycles, seed))


def pulses(cycles: int, train: int = 100, seed: int = 0) -> str:
    rising = 1 - np.exp(-2 * np.linspace(0, 1, train + 1))
    level = np.r_[0, np.tile(np.r_[rising[1:], rising[-1] - rising[1:]], cycles)]
    amplitude = np.r_[0, np.tile(np.repeat([2, -2], train), cycles)]
    reads = np.random.default_rng(seed).normal(3e-5 + 2e-5 * level, 3e-7)
    return "amplitude,G\n" + lines("{},{:.5e}\n", amplitude, reads)


def trace(rows: int) -> str:
    current = np.random.default_rng(0).normal(1e-6, 1e-9, rows)
    return "time,I\n" + lines("{:.3f},{:.6e}\n", np.arange(rows) * 1e-3, current)


def wide(curves: int) -> str:
    names = ",".join(f"V({n}),I({n})" for n in range(1, curves + 1))
    rows = (",".join([f"{v:.3f},{i:.4e}"] * curves) for v, i in zip(*loops(1), strict=True))
    return "\n".join([names, *rows])


def easyexpert(records: int, cycles: int = 1) -> str:
    settings = "".join(f"AnalysisSetup, Analysis.Setup.Vector.Graph.{n}, 0\r\n" for n in range(250))
    table = lines("DataValue, {}, {}\r\n", *loops(cycles))
    return f"SetupTitle, IV\r\n{settings}DataName, V1, I1\r\n{table}" * records


def scope(rows: int, top: str, pattern: str = "{:.7e},{:.3f}\n") -> str:
    return top + lines(pattern, np.arange(rows) * 1e-9, np.sin(np.arange(rows) / 50))


def arrays(cycles: int) -> str:
    return json.dumps({name: each.tolist() for name, each in zip("VI", loops(cycles), strict=True)})


def write_workbook(path: Path, sheets: int, cycles: int) -> Path:
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    voltage, current = loops(cycles)
    names = "".join(f'<c t="inlineStr"><is><t>{name}</t></is></c>' for name in ("AV", "AI"))
    row = '<row r="{0}"><c r="A{0}"><v>{1}</v></c><c r="B{0}"><v>{2}</v></c></row>'
    rows = lines(row, np.arange(len(voltage)) + 2, voltage, current)
    numbers = np.arange(sheets) + 1
    listed = lines('<sheet name="Run{0}" sheetId="{0}" r:id="r{0}"/>', numbers)
    link = f'<Relationship Id="r{{0}}" Type="{office}/worksheet" Target="worksheets/s{{0}}.xml"/>'
    root = f'<Relationship Id="r" Type="{office}/officeDocument" Target="xl/workbook.xml"/>'
    sheet = f'<worksheet><sheetData><row r="1">{names}</row>{rows}</sheetData></worksheet>'
    parts = {
        "_rels/.rels": f"<Relationships>{root}</Relationships>",
        "xl/workbook.xml": f'<workbook xmlns:r="{office}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{lines(link, numbers)}</Relationships>",
    } | {f"xl/worksheets/s{number}.xml": sheet for number in numbers}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for name, text in parts.items():
            book.writestr(name, text)
    return path
