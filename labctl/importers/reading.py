"""Tells a file's layout from its content, and reads its records."""

import re
from pathlib import Path

from instruments.core.errors import Refused
from labctl.importers.formats.delimited import read_delimited
from labctl.importers.formats.easyexpert import is_easyexpert, read_easyexpert
from labctl.importers.formats.exports import holds_simulated_export, is_export, read_export
from labctl.importers.formats.json_tables import read_arrays
from labctl.importers.formats.lines import lines_of
from labctl.importers.formats.scopes import describe_waveform, is_tektronix_tds, read_tektronix_tds
from labctl.importers.formats.workbooks import SIGNATURES, read_workbook
from labctl.importers.records import LARGEST_INPUT, FileRecord, ImportOptions, Origin


def read_records(path: Path, options: ImportOptions) -> list[FileRecord]:
    try:
        if not path.is_file():
            raise Refused("there is no such file.")
        if path.stat().st_size > LARGEST_INPUT:
            raise Refused(f"the file is over {LARGEST_INPUT // 10**6} MB. Export it in parts.")
        data = path.read_bytes()
        if data.startswith(SIGNATURES):
            return read_workbook(data, options, _read_text)
        if data.startswith(b"\x89HDF"):
            raise Refused("this is an HDF5 file. A labctl run opens as it is, with no import.")
        return _read_text(_decoded(data, options.encoding), options)
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    except Refused as error:
        raise Refused(f"In {path}, {error}") from None


def _decoded(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise Refused(f"there is no encoding '{encoding}'. Try cp1252 or utf-16.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refused(
            f"line {line} is not {error.encoding} text. Save the file as UTF-8, or pass its "
            "encoding, as in encoding=cp1252 or encoding=utf-16."
        ) from None


def _read_text(text: str, options: ImportOptions) -> list[FileRecord]:
    if re.match(r"\s*(\{|\[\s*[\[{])", text):
        return read_arrays(text)
    lines = lines_of(text, options)
    if is_export(lines):
        return read_export(lines, options)
    if is_easyexpert(lines):
        return read_easyexpert(lines, options)
    if is_tektronix_tds(lines):
        return read_tektronix_tds(lines, options)
    records, is_simulated = read_delimited(lines, options), holds_simulated_export(lines)
    for record in records:
        describe_waveform(record)
        record.origin = Origin(simulated=is_simulated)
    return records
