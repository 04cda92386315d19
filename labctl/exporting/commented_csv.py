"""Writes a run's streams as CSV files, which `labctl import` reads back."""

from collections.abc import Iterator
from pathlib import Path

from labctl.analysis.tables.quantities import heading_of
from labctl.analysis.tables.series_resistor import series_resistor_of
from labctl.analysis.tables.temperature import temperature_of
from labctl.analysis.wording import origin
from labctl.exporting.stream_files import stream_file, stretches_of
from labctl.storage.csv_tables import write_csv
from labctl.storage.layout import EXPORT_MARK, to_json
from labctl.storage.reader import Run

_DETAILS = ("procedure", "status", "start_time", "sample", "device", "operator", "notes")


def export_csv(run: Run, folder: str | Path) -> list[Path]:
    """Write a run's streams as CSV files, one for each, below lines that start with `#`.

    It never overwrites a file.

    A stream that is too wide for a table, as a deep network's `model` is, becomes an NPZ file.
    """

    def write(path: Path, name: str) -> None:
        stream = run.streams[name]
        blocks = ([each for _, _, each in stream.flat(rows)] for rows in stretches_of(stream))
        write_csv(path, _top_rows(run, name), blocks)

    return [stream_file(run, name, Path(folder), write) for name in run.streams]


def _top_rows(run: Run, name: str) -> Iterator[list[str]]:
    stream = run.streams[name]
    yield [EXPORT_MARK, f"{origin(run.simulated)} data"]
    for key, text in {"stream": name, **{key: getattr(run, key) for key in _DETAILS}}.items():
        if text:
            yield [f"# {key}", _on_one_line(text)]
    if not stream.source and (celsius := temperature_of(run)) is not None:
        yield ["# temperature_degC", repr(celsius)]
    layout = {}
    for column, units in stream.units.items():
        values = stream.read(column, slice(0))
        kind = "O" if values.dtype.kind in "OS" else values.dtype.str[1:]
        layout[column] = units, kind, values.shape[1:]
    source = dict(vars(stream.source)) if stream.source else {}
    for key, text in source.pop("settings", {}).items():
        yield ["# setting", _on_one_line(key), _on_one_line(text)]
    # The bench file does not travel with the table, but its resistor has to.
    ohms = series_resistor_of(run) if run.bench_file else 0.0
    tables = {
        "parameters": run.parameters | ({"series_resistor": ohms} if ohms else {}),
        "profile": run.profile,
        "fields": run.fields,
        "plots": [plot for plot in run.plots if plot.stream == name],
        "source": source,
        "columns": layout,
    }
    yield from ([f"# {key}", to_json(table)] for key, table in tables.items() if table)
    yield [heading_of(column, units) for column, units, _ in stream.flat(slice(0))]


def _on_one_line(text: str) -> str:
    return text.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
