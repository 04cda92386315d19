"""Tells a file's layout from its content, and reads its records."""

import re
from pathlib import Path

from instruments.core.errors import Refused
from labctl.importers.formats import easyexpert, exports, labview, scopes, series_in_rows
from labctl.importers.formats import ferroelectric_testers as testers
from labctl.importers.formats.delimited import read_delimited
from labctl.importers.formats.json_tables import read_arrays
from labctl.importers.formats.lines import lines_of
from labctl.importers.formats.matlab import MAT_SIGNATURE, read_mat
from labctl.importers.formats.source_meters import describe_source_meter
from labctl.importers.formats.workbooks import SIGNATURES, read_workbook
from labctl.importers.records import LARGEST_INPUT, FileRecord, ImportOptions, Origin
from procedures.framework.table_lines import decoded

# How each layout of text is told, and its reader.
_LAYOUTS = (
    (exports.is_export, exports.read_export),
    (easyexpert.is_easyexpert, easyexpert.read_easyexpert),
    (scopes.is_tektronix_tds, scopes.read_tektronix_tds),
    (scopes.is_rigol, scopes.read_rigol),
    (scopes.is_lecroy, scopes.read_lecroy),
    (testers.is_aixacct, testers.read_aixacct),
    (testers.is_radiant, testers.read_radiant),
    (labview.is_lvm, labview.read_lvm),
    (series_in_rows.holds_series_in_rows, series_in_rows.read_series_in_rows),
)


def read_records(path: Path, options: ImportOptions) -> list[FileRecord]:
    try:
        if not path.is_file():
            raise Refused("there is no such file.")
        if path.stat().st_size > LARGEST_INPUT:
            raise Refused(f"the file is over {LARGEST_INPUT // 10**6} MB. Export it in parts.")
        data = path.read_bytes()
        if data.startswith(SIGNATURES):
            return read_workbook(data, options, _read_text)
        if data.startswith(labview.TDMS_SIGNATURE):
            return labview.read_tdms(data)
        if data.startswith(MAT_SIGNATURE) and b"MAT-file" in data[:20]:
            return read_mat(path)
        if data.startswith(b"\x89HDF"):
            raise Refused("this is an HDF5 file. A labctl run opens as it is, with no import.")
        return _read_text(
            _decoded_as(data, options.encoding) if options.encoding else decoded(data), options
        )
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    except Refused as error:
        raise Refused(f"In {path}, {error}") from None


def _decoded_as(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise Refused(f"there is no encoding '{encoding}'. Try cp1252 or utf-16.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refused(
            f"line {line} is not {error.encoding} text. Leave out encoding=, or pass another."
        ) from None


def _read_text(text: str, options: ImportOptions) -> list[FileRecord]:
    if re.match(r"\s*(\{|\[\s*[\[{])", text):
        return read_arrays(text)
    lines = lines_of(text, options)
    for is_layout, read in _LAYOUTS:
        if is_layout(lines):
            return read(lines, options)
    records, is_simulated = read_delimited(lines, options), exports.holds_simulated_export(lines)
    for record in records:
        scopes.describe_waveform(record)
        describe_source_meter(record)
        record.origin = Origin(simulated=is_simulated)
    return records
