import json

import numpy as np
import pytest

import labctl
from labctl.analysis.tables.columns import table_with

PLAIN = "V,I\n0.5,1.5e-3\n-1.25,-0.002\n2,0.003\n"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r").lower(),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", "\t").replace(".", ","),
        PLAIN.replace(",", "   ").replace(".", ","),
        "sep=;\n" + PLAIN.replace(",", ";"),
        "Wafer 3, die 7\n2024\n\nTemperature,300\n" + PLAIN,
        "---\nset at 4.35V, 3 tries\n---\n" + PLAIN + "\nV_DS = ,-0.6\n",
        PLAIN.replace("\n", ",\n\n,,\n"),
        PLAIN.replace("\n2", "\n# probe lifted\n2"),
        PLAIN + "Total,0.0025\n",
        '"V","I"\n"0,5","1,5e-3"\n"-1,25","-0,002"\n"2","0,003"\n',
        "# Voltage (V) Current (mA)\n 0.5 1.5\n−1.25 −2\n 2 3\n",
        "VOLTAGE [MV],I/UA\n500,1500\n-1250,-2000\n2000,3000\n",
        "Bias,Reading\nV,µA\n0.5,1500\n-1.25,-2000\n2,3000\n",
        "V,I\n(V),(mA)\n0.5,1.5\n-1.25,-2\n2,3\n",
        ",ID,V,I_mA\n0,7,0.5,1.5\n1,8,-1.25,-2\n2,9,2,3\n",
        'when,note,V,I\n1 May,"a,\nb",0.5,1.5e-3\n2 May,,-1.25,-0.002\n3 May,7,2,0.003\n',
        "I2,V2,I1,V1\n-1,0,1.5e-3,0.5\n1,0,-0.002,-1.25\n-1,0,0.003,2\n",
        "V_1,V_2,I_1,I_2\n0.5,0,1.5e-3,.1\n-1.25,0,-0.002,.1\n2,0,0.003,.1\n",
        "V1,I2\n0.5,-1.5e-3\n-1.25,0.002\n2,-0.003\n",
        "Voltage (mV) ch1,CurrentmA\n500,1.5\n-1250,-2\n2000,3\n",
        "V,0.5,-1.25,2\nI,1.5e-3,-0.002,0.003\n",
        '[{"V": 0.5, "I": 1.5e-3}, {"I": -0.002, "V": -1.25}, {"V": 2, "I": 0.003}]',
        json.dumps({"R_s": 50, "V": [0.5, -1.25, 2], "I (mA)": [1.5, -2, 3], "gains": [1, 2]}),
    ],
)
def test_the_same_readings_however_they_are_written(imported, text):
    table = table_with(imported(text), "voltage", "current")
    assert table["voltage"] == pytest.approx([0.5, -1.25, 2])
    assert table["current"] == pytest.approx([1.5e-3, -2e-3, 3e-3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("Dear colleague,\nthe data will follow.\n", "no table of numbers"),
        ("V,I\n0,1e-3\n1,oops\n2,3e-3\n", "line 3: 'oops' is not a plain number"),
        ("V,I\n0,1e-3\n1,2e-3\nx1,2e-3\n2,3e-3\n", "line 4: 'x1'"),
        ("V,I\nabout 0,1e-3\n1,2e-3\n2,3e-3\n", "line 2: 'about 0'"),
        ("V,I\n0.5 V,1 mA\n1.5 V,2 mA\n", "line 2: '0.5 V'"),
        ("V,I\n0,1e-3\n\n1,2e-3\n2", "line 5 has 1 cells where 2"),
        ("V,I\n0,1e-3\n1,2e-3\n2,3e-", "line 4: '3e-'"),
        ("V,I\n" + "1,1.5e-10\n" * 10 + "1,1.5", "line 12 ends in '1.5', which looks cut off"),
        ("V,I\n" + "1,1.5e-10\n" * 10 + "1,1.5e-1", "line 12 ends in '1.5e-1'"),
        ("V,I\n0,1e-3\n1,2e-3\nerror,error\n2,3e-3\n", "line 4: 'error'"),
        ("V,I\n0,1e-3\n1,2,3\n2,3e-3\n", "line 3 has 3 cells"),
        ("V;I\n1,250;2\n2,500;3\n", "line 2: .* decimals or thousands"),
        ("V;I\n1,5;2\n2.5;3\n", "line 2 has '1,5' and line 3 has '2.5'"),
        ("I\n0,5\n0,25\n", "line 1 names 1 columns"),
        (b"V,I \x81\n0,1\n", "not text in UTF-8, UTF-16 or cp1252"),
        ('{"V": [0, 1,\n]}', "line [12] is not valid JSON"),
        (b"PK\x03\x04 and no more", "damaged"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(imported, tmp_path, text, message):
    with pytest.raises(labctl.Refused, match=message):
        imported(text)
    assert not list(tmp_path.rglob("*.h5"))


@pytest.mark.parametrize(
    ("text", "options", "current"),
    [
        ("V;I\n1;1,250\n2;2,500\n", {"decimal": ","}, [1.25, 2.5]),
        ("V;I (uA)\n1;1,250\n2;2,500\n", {"decimal": "."}, [1.25e-3, 2.5e-3]),
        ("I\n0,5\n0,25\n", {"delimiter": ";"}, [0.5, 0.25]),
        ("V,I (µA)\n0,1\n1,2\n".encode("cp1252"), {"encoding": "cp1252"}, [1e-6, 2e-6]),
        ("0,1\n1,2\n", {"current": "2 (nA)"}, [1e-9, 2e-9]),
    ],
)
def test_an_option_settles_the_doubt(imported, text, options, current):
    assert table_with(imported(text, **options), "current")["current"] == pytest.approx(current)


def test_every_column_and_setting_is_kept(imported):
    run = imported(
        "Operator: Ü\nTime,Time,J (A/cm2),note,spare,I (mA)\n0,1,2,ü,,5\n1,2,3,=1,,6\nL/um =,20\n"
    )
    stream = run.streams["data"]
    assert list(stream) == ["Time", "Time_2", "J (A_cm2)", "note", "spare", "I (mA)"]
    assert list(stream["note"]) == ["ü", "=1"] and np.isnan(stream["spare"]).all()
    assert (list(stream["I (mA)"]), stream.units["I (mA)"]) == ([5, 6], "mA")
    assert stream.source.settings == {"Operator": "Ü", "L/um": "20"}
    assert (run.simulated, run.status) == (False, "finished")


def test_sentinels_become_flagged_nan_and_compliance_is_flagged(imported):
    text = "V,I,n\n0,1e-6,1e23\n1,9.91e37,1e23\n2,199.999E+99,1\n3,7e22,1\n4,-49.97e-6,1\n"
    run = imported(text, compliance="50 uA")
    table = table_with(run, "voltage", "current")
    assert list(table["status"]) == [0, 4, 4, 4, 1]
    assert np.isnan(run.streams["data"]["I"][1:4]).all()
    assert run.streams["data"]["n"][0] == 1e23


def test_a_compliance_is_never_dropped_silently(imported):
    with pytest.raises(labctl.Refused, match="Pass current=COLUMN"):
        imported("V,I1,I2\n1,1e-4,1e-9\n", compliance="100 uA")


def test_repeated_headers_and_titles_start_records(imported):
    run = imported("V,I\n0,0\n1,.1\nV,I\n0,0\n1,.2\n2,.4\nCycle 3\n0,0\n1,.3\n2,.6\n")
    assert [stream["I"][1] for stream in run.streams.values()] == [0.1, 0.2, 0.3]


def test_results_that_pymeasure_wrote():
    from pymeasure.experiment import FloatParameter, Procedure, Results

    class Sweep(Procedure):
        limit = FloatParameter("Compliance", units="A", default=0.001)
        DATA_COLUMNS = ("Voltage (V)", "Current (A)")

    results = Results(Sweep(), "results.csv")
    with open("results.csv", "a") as file:  # noqa: PTH123
        for volts in (0.1, 0.2, 0.3):
            print(results.format({"Voltage (V)": volts, "Current (A)": volts / 50}), file=file)
    run = labctl.import_file("results.csv")
    assert run.bench == "pymeasure results"
    assert run.streams["data"].source.settings["Compliance"] == "0.001 A"
    assert labctl.analyse(run, "resistance")["resistance_ohm"] == pytest.approx(50)


@pytest.mark.parametrize(
    "text",
    [
        "x-axis,1\nsecond,Volt\n-1.0E-06,+100.0E-03\n+0.0E+00,+200E-03\n+1.0E-06,+0.3E+00\n",
        "Points:  3\nXInc:  1e-6\nXOrg:  -1e-6\nXUnits:  second\nYUnits:  Volt\nTime: 22:57:15\n"
        "Data:\n-1.0E-06,0.1\n2E-11,0.2\n1.0E-06,0.3\n",
        "Model,MSO64\nSample Interval,1e-6\nRecord Length,3\nZero Index,1\nyOffset,0\n"
        "Vertical Units,V\n\nLabels,\nTIME,CH1\n-1e-6,0.1\n0,0.2\n1e-6,0.3\n",
        "Record Length,3.0e+00,,  -0.000001,   0.10000,\nSource,CH1,,  0.000000,   0.20000,\n"
        ",,,00.000001,   0.30000,\n",
    ],
)
def test_oscilloscope_layouts(imported, text):
    run = imported(text)
    table = table_with(run, "time", "voltage")
    assert table["time"] == pytest.approx([-1e-6, 0, 1e-6], abs=1e-15)
    assert table["voltage"] == pytest.approx([0.1, 0.2, 0.3])
    assert run.bench.endswith("scope") and not run.log


def test_a_file_past_the_limit_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr("labctl.importers.reading.LARGEST_INPUT", 10**6)
    (tmp_path / "big.csv").write_bytes(b"\xff" * (10**6 + 1))
    with pytest.raises(labctl.Refused, match="over 1 MB"):
        labctl.import_file("big.csv")
