"""Whatever a file holds, it becomes a run that can be used, or is refused in a sentence.

`pytest --effort 50` tries many more.
"""

import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import labctl
from labctl.analysis.tables.plot_tables import plot_table
from labctl.reports.contents import Contents

ROWS = "0,1e-9\n0.5,2e-6\n1,3e-4\n0.5,1e-4\n0,0\n"
TAGGED = "".join(f"DataValue,{row}\n" for row in ROWS.splitlines())
CHANNELS = "".join(
    f"TestParameter,{setting}\n"
    for setting in (
        "Channel.VName,V1,Vg",
        "Channel.IName,I1,Ig",
        "Channel.Func,VAR1,VAR2",
        "Measurement.Primary.Compliance,1e-4",
        "Measurement.Secondary.Start,0",
        "Measurement.Secondary.Step,1",
        "Measurement.Secondary.Count,1",
    )
)
FAMILY = "MetaData,TestRecord.LinkKey,a\nMetaData,TestRecord.EntryPoint,{}\nDataName,V1,I1\n"
EXPORT = """# labctl export,SIMULATED data
# stream,iv
# parameters,"{""points"": 5}"
# profile,"{""read"": {""voltage"": 0.2}}"
# plots,"[[""Current"", ""iv"", ""voltage"", [""current""], ""line"", false, true, null]]"
%s# columns,"{""voltage"": [""V"", ""f8"", []], ""current"": [""A"", ""f8"", []]}"
voltage (V),current (A)
"""
SOURCE = (
    '# source,"{""quantities"": {""voltage"": ""voltage"", ""current"": ""current""}, '
    '""levels"": {""Vg"": [1]}, ""points"": 5, ""curves"": 0}"\n'
)
FILES = {
    "table": f"Wafer 3\nT = 300\nV,I (mA)\n{ROWS}V,I\nV,uA\n{ROWS}",
    "curves": "V(1),I(1),V(2),I(2)\n0,0,0,0\n1,.1,1,.2\n2,.2,2,.4\n",
    "transposed": "V,0,0.5,1,0.5\nI,0,1e-6,1e-4,1e-5\n",
    "pulses": "pulse,Gset,Greset\n0,1e-6,4e-6\n1,3e-6,2e-6\n2,4e-6,1e-6\n",
    "endurance": "cycle,Ron,Roff\n1,1e3,1e5\n2,1e3,1e5\n3,1e3,1e3\n",
    "pymeasure": f"#Procedure: <Sweep>\n#Parameters:\n#\tStop: 1 V\n#Data:\nTime (s),I (A)\n{ROWS}",
    "EasyEXPERT": f"SetupTitle,IV\n{CHANNELS}Dimension1,5\nDimension2,1\nDataName,V1,I1\n{TAGGED}",
    "application test": "".join(
        f"SetupTitle,T\nTestParameter,Name,Compliance\nTestParameter,Value,1e-4\n{top}{TAGGED}"
        for top in map(FAMILY.format, ("true", "false"))
    ),
    "Infiniium": f"Points: 5\nXInc: 0.5\nXOrg: 0\nYUnits: Volt\nData:\n{ROWS}",
    "MSO": f"Sample Interval,1\nRecord Length,5\nVertical Units,V\n\nTIME,CH1\n{ROWS}",
    "TDS": "Record Length,3,,0,0.1,\nSource,CH1,,1,0.2,\nVertical Units,V,,2,0.3,\n",
    "export": EXPORT % "" + ROWS,
    "export of an import": EXPORT % SOURCE + ROWS,
}
SETTINGS = (
    "=====\nRun1\n=====\nLast Executed,01/02/2024 10:00:00\nDevice Terminal,Drain,Gate\n"
    "Name,V,GateV\nOperation Mode,Voltage Sweep,Voltage Step\nStart/Bias,0,2\nStep,1,-0.5\n"
    "Compliance,0.1,0.1\nFormulas\nR=V/I\n"
)

PIECES = st.sampled_from(
    [
        *("0", "1", "2", "7", "-1", "-2.5", "1,5", "1e308", "1e-320", "1e999", "9.9e37", "9" * 30),
        *("nan", "inf", "#REF", "", " ", '"', "\0", "µ", "#", "=", ",", ";", "\t", "\n", "$x^$"),
        *("V", "I", "I (mA)", "Time", "G", "up", "cycle", "Vg", "I(1)", "V(0)", "a/b", "status"),
        *("DataName", "DataValue", "SetupTitle", "Dimension2", "Value", "Formulas", "sep=;", "."),
        *("null", "true", "[]", "[2]", "{}", "{", "O", "u1", "f2", "map", "images", "counts"),
    ]
)
OPTIONS = st.sampled_from(
    [{}] * 9
    + [{"compliance": "1 uA"}, {"current": "2"}, {"voltage": "0.2V"}, {"cycle": "1"}]
    + [{"decimal": ","}, {"delimiter": "space"}, {"encoding": "utf-16"}, {"encoding": "hex"}]
)
NUMBERS = st.floats() | st.integers()
VALUES = st.recursive(
    NUMBERS | st.none() | st.booleans() | PIECES | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(PIECES, inner, max_size=2),
    max_leaves=5,
)


@st.composite
def spoilt(draw, text):
    """With a few words changed, lines lost or repeated, and perhaps its end cut off."""
    for _ in range(draw(st.integers(1, 3))):
        how = draw(st.sampled_from(["word", "word", "word", "lose", "repeat", "cut"]))
        parts = re.split(r"([\w.+-]+)", text) if how == "word" else text.splitlines(True)
        if len(parts) > 1:
            at = draw(st.sampled_from(range(1, len(parts), 2 if how == "word" else 1)))
            new = {"word": draw(PIECES), "lose": "", "repeat": parts[at] * 2, "cut": parts[at][:3]}
            text = "".join([*parts[:at], new[how], *([] if how == "cut" else parts[at + 1 :])])
    return text


def use(path, options):
    try:
        run = labctl.import_file(path, "run.h5", **options)
    except labctl.Refused as refusal:
        assert str(refusal).endswith(".") and not Path("run.h5").exists()
        return
    try:
        assert run.status == "finished" and run.streams
        assert all(each.all_rows for each in Contents(run).findings)
        for plot in run.plots:
            with suppress(labctl.Refused):
                plot_table(run, plot.stream)
    finally:
        run.path.unlink()


@pytest.fixture
def holds(effort):
    """`holds(contents, write)` tries the files that `write` makes of them."""
    examples = 10 * effort

    def write_text(content):
        Path("file").write_bytes(content.encode() if isinstance(content, str) else content)
        return "file"

    def check(contents, write=write_text):
        @settings(max_examples=examples, suppress_health_check=list(HealthCheck))
        @given(contents, OPTIONS)
        def each(content, options):
            use(write(content), options)

        each()

    return check


@pytest.mark.parametrize("layout", FILES)
def test_a_spoilt_file_of_each_layout(holds, imported, layout):
    assert imported(FILES[layout]).summary["rows"]
    holds(spoilt(FILES[layout]))


def test_any_text_or_bytes(holds):
    holds(st.lists(PIECES, max_size=40).map("".join) | st.text() | st.binary())


def test_any_json(holds):
    column = st.lists(NUMBERS, min_size=3, max_size=3)
    holds((st.dictionaries(PIECES | st.just("\ud800"), column | VALUES) | VALUES).map(json.dumps))


def test_any_sheets_of_a_workbook(holds, workbook):
    def write(texts):
        rows = ([line.split(",") for line in text.replace("\0", "").split("\n")] for text in texts)
        return workbook(dict(zip(("Run1", "Calc", "Settings"), rows, strict=True)))

    data = st.sampled_from([FILES["curves"], FILES["table"]])
    holds(st.tuples(data | data.flatmap(spoilt), PIECES, spoilt(SETTINGS)), write)


@pytest.mark.parametrize("kind", ["xlsx", "xls"])
def test_a_workbook_with_damaged_bytes(holds, workbook, request, kind):
    path = workbook({"Run1": [["V", "I"], [0, 1]]})
    if kind == "xls":
        path = request.getfixturevalue("shared") / "measured/kite_header_only.xls"
    data = path.read_bytes()
    changes = st.tuples(st.integers(4, len(data)), st.binary(min_size=1, max_size=4), st.booleans())
    holds(changes.map(lambda c: data[: c[0]] + c[1] + data[c[0] + len(c[1]) :] * c[2]))


@pytest.mark.parametrize("voltage", ["[2]", "true", '""high""'])
def test_an_export_whose_read_voltage_is_no_number_is_refused(imported, voltage):
    text = FILES["export of an import"].replace('""voltage"": 0.2', f'""voltage"": {voltage}')
    with pytest.raises(labctl.Refused):
        imported(text)
