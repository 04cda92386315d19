"""The files of testers, source meters, scopes, LabVIEW and MATLAB. All numbers are made up."""

from pathlib import Path

import h5py
import nptdms
import numpy as np
import pytest
import scipy.io

import labctl
from labctl.analysis.tables import table_with
from labctl.analysis.tables.dimensions import area_of, thickness_of
from labctl.analysis.tables.plot_tables import plot_table

CASES = Path(__file__).parents[2] / "cases"
SWEEP = np.linspace(0, 1, 6)


def case(name, **options):
    return labctl.import_file(CASES / name, **options)


def lines(*columns, mark=","):
    return "".join(mark.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def ohms(run, **options):
    return labctl.analyse(run, "resistance", **options)["resistance_ohm"]


def drawn(run):
    """Each plot with its values, which shows that its table has its columns."""
    tables = ((plot, plot_table(run, plot.stream)) for plot in run.plots)
    return [(plot, table[plot.x], [table[y] for y in plot.y]) for plot, table in tables]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_needs_no_encoding_named(imported, encoding):
    run = imported("Operator: Zoë ©\nV,I (µA)\n0,0\n1,2\n2,4\n".encode(encoding))
    assert ohms(run) == pytest.approx(5e5)
    assert run.streams["data"].source.settings == {"Operator": "Zoë ©"}


def test_a_scope_with_a_start_and_an_increment():
    ((plot, time, channels),) = drawn(case("scope_start_increment.csv"))
    assert plot.y == ("CH1", "CH2")
    assert time == pytest.approx(-100e-6 + 10e-6 * np.arange(40))
    assert [each.max() for each in channels] == [2, 0.1]


@pytest.mark.parametrize(
    "text",
    [
        "X,CH1,Start,Increment,\nSequence,Volt,-3e-3,1e-3\n2,1,\n3,2,\n4,3,\n",
        "CH1V,t0 =-1.0e-03, tInc = 1.0e-03,\n1,,\n2,,\n3,,\n",
        "Time(s),CH1(V),t0 = -1e-03s, tInc = 1e-03s,\n-1e-3,1,,\n0,2,,\n1e-3,3,,\n",
        "X,CH 1 (V)\n-1e-3,1\n0,2\n1e-3,3\n",
        "LECROYHDO,1,Waveform\nSegments,1,SegmentSize,3\nSegment,TrigTime,TimeSinceSegment1\n"
        "#1,01-Jan-2024 10:00:00,0\nTime,Ampl\n-1e-3,1\n0,2\n1e-3,3\n",
    ],
)
def test_rigol_and_lecroy(imported, text):
    run = imported(text)
    table = table_with(run, "time", "voltage")
    assert (table["time"], table["voltage"]) == (
        pytest.approx([-1e-3, 0, 1e-3]),
        pytest.approx([1, 2, 3]),
    )
    assert run.bench.endswith("scope")
    assert not run.log


def test_an_endurance_table_is_drawn_by_its_named_columns():
    run = case("endurance_recovers.tsv", cycle=4, on_resistance=2, off_resistance=3)
    ((plot, cycle, (on, off)),) = drawn(run)
    assert plot.log_y
    assert (cycle[0], on[0], off[0]) == (100, 10174, 173071)


def test_a_source_meters_buffer_has_its_units_and_its_clock_in_columns(imported):
    table = table_with(case("smu_buffer.csv"), "time", "conductance", "voltage")
    assert table["time"] == pytest.approx(0.2507 * np.arange(120), abs=1e-6)
    assert table["conductance"][0] == pytest.approx(1.990777e-05 / 0.2)
    limited = (CASES / "smu_buffer.csv").read_text().replace("DC,F,", "DC,T,", 2)
    assert imported(limited).summary["readings_flagged"] == 2


def test_kickstart_states_its_limit(imported):
    settings = {".Source to Measure Delay": 0, "...Function": "Voltage Sweep", "...Limit": 4e-4}
    text = "".join(f'"\t{key}","\t{value}",,\n' for key, value in settings.items())
    text += ",,,\nIndex,SMU-1 Time (s),SMU-1 Voltage (V),SMU-1 Current (A)\n"
    run = imported(text + lines(range(6), range(6), SWEEP, np.minimum(SWEEP / 2e3, 4e-4)))
    assert (run.bench, run.summary["readings_flagged"]) == ("KickStart", 2)
    assert ohms(run) == pytest.approx(2e3)


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        (["2024-03-01T23:59:59.5", "2024-03-02T00:00:01", "2024-03-04T00:00:00"], [1.5, 172800.5]),
        (["23:59:58", "00:00:01", "00:01:01"], [3, 63]),
        (["1/2/2024 11:59 PM", "1/3/2024 12:00 AM", "1/3/2024 12:00 PM"], [60, 43260]),
        (["01.02.2024 23:59", "02.02.2024 00:00", "02.02.2024 00:02"], [60, 180]),
        (["12/01/2024", "13/01/2024", "01/02/2024"], [86400, 20 * 86400]),
        (["2024-03-31 01:59+01:00", "2024-03-31 03:00+02:00", "2024-03-31 01:01Z"], [60, 120]),
    ],
)
def test_dates_become_elapsed_seconds(imported, written, seconds):
    run = imported("When,R\n" + lines(written, [1, 2, 3]))
    assert table_with(run, "time", "conductance")["time"] == pytest.approx([0, *seconds])


def test_a_dated_row_with_no_value_is_still_a_row(imported):
    rows = lines([f"2024-03-01 10:0{n}" for n in range(4)], ["N/A", 1, 2, 3])
    table = table_with(imported(f"When,I (µA)\n{rows}Total,6\n"), "time", "current").unflagged()
    assert table["time"].tolist() == [60, 120, 180]
    assert table["current"] == pytest.approx([1e-6, 2e-6, 3e-6])


def test_dates_that_read_two_ways_give_no_time(imported):
    run = imported("Date,R\n01/02/2024,1\n01/04/2024,2\n01/08/2024,3\n")
    assert "day or the month first" in run.log
    assert "time" not in run.summary["columns"]


def test_a_block_with_a_title_goes_on_under_the_headings_before_it():
    voltage = table_with(case("reset_block.csv"), "voltage", "current")["voltage"]
    assert (voltage.min(), voltage.max()) == (-1.5, 1.5)


def test_pulses_side_by_side_are_one_waveform():
    run = case("pund_side_by_side.dat")
    table = table_with(run, "time", "voltage", "current", optional=["cycle"])
    assert table["time"][::41].tolist() == [0, 1, 2, 3]
    assert "cycle" not in table
    assert area_of(run) == 1e-8
    assert [plot.x for plot, _, _ in drawn(run)] == ["time", "time"]


def test_an_aixacct_hysteresis(imported):
    voltage = np.sin(np.linspace(0, 2 * np.pi, 9))
    text = "DynamicHysteresisResult\n\nTable 1\nIndex [1]\tVc+ [V]\tPr+ [uC/cm2]\t\n"
    text += "1.0e+000\t1.2e+000\t1.#INF00e+000\t\n2.0e+000\t1.3e+000\t8.0e+000\t\n"
    text += "\nDynamicHysteresis\nTfaModule: DHM\n"
    for number, status in ((1, 0), (2, 2)):
        text += f"\nTable {number}\nArea [mm2]: 0.04\nThickness [nm]: 10\nVc+ [V]: 1.2\n"
        text += f"Basic System: TF ©\nMeasurement Status: {status}\n"
        text += "Time [s]\tV+ [V]\tV- [V]\tI1 [A]\tP1 [uC/cm2]\tI2 [A]\tP2 [uC/cm2]\t\n"
        text += lines(
            range(9),
            voltage,
            -voltage,
            voltage,
            20 * voltage,
            *[SWEEP[:1].repeat(9)] * 2,
            mark="\t",
        )
    run = imported(text.encode("cp1252"), "loops.dat")
    assert list(run.streams) == ["summary", "Table 1", "Table 2"]
    assert run.streams["Table 1"].source.settings["Vc+ [V]"] == "1.2"
    table = table_with(run, "voltage", "polarisation").unflagged()
    assert table["polarisation"] == pytest.approx(0.2 * voltage)
    assert (area_of(run), thickness_of(run)) == (4e-8, 1e-8)
    assert "Table 2: The tester reports status 2" in run.log
    assert [plot.y for plot, _, _ in drawn(run)] == [("polarisation",)]


def test_a_radiant_hysteresis(imported):
    text = f"{'»' * 30} Hysteresis {'«' * 30}\n»»»  Vision Version:\t5.1\n\n"
    text += "Sample Area (cm2):\t1.00e-004\nSample Thickness (µm):\t2.50e-001\nPoints:\t6\n\n"
    text += "Point\tTime (ms)\tDrive Voltage\tMeasured Polarization\n"
    text += lines(range(1, 7), SWEEP, SWEEP, 30 * SWEEP, mark="\t") + "\nPr (µC/cm2):\t3.95e+001\n"
    run = imported(text.encode("cp1252"), "loop.txt")
    table = table_with(run, "voltage", "polarisation", "time")
    assert (table["polarisation"][-1], table["time"][-1]) == pytest.approx((0.3, 1e-3))
    assert (area_of(run), thickness_of(run)) == (1e-8, 2.5e-7)
    assert run.streams["data"].source.settings["Pr (µC/cm2)"] == "3.95e+001"


def test_a_labview_text_file(imported):
    assert labctl.analyse(case("labview.lvm"), "decay")["decay_time_s"] == pytest.approx(0.8, 0.01)
    top = "LabVIEW Measurement\t\nDecimal_Separator\t,\nX_Columns\tNo\n***End_of_Header***\t\n\t\n"
    segment = (
        "Channels\t1\t\nY_Unit_Label\tmA\t\nX_Dimension\tTime\t\nX0\t{}\t\nDelta_X\t0,5\t\n"
        "***End_of_Header***\t\nX_Value\tDev1/ai0\tComment\n\t1,250\tprobe down\n\t2,500\n\t\n"
    )
    run = imported(top + segment.format("0,0") + segment.format("7,0"), "two.lvm")
    table = table_with(labctl.choose(run, record=2), "time", "current")
    assert (table["time"].tolist(), table["current"].tolist()) == ([7, 7.5], [1.25e-3, 2.5e-3])


def test_a_tdms_file(imported):
    clock = {"wf_increment": 0.25, "wf_start_offset": 1.0}
    with nptdms.TdmsWriter("sweep.tdms") as file:
        file.write_segment(
            [
                nptdms.ChannelObject("iv", "ai0", SWEEP, clock | {"unit_string": "Volts"}),
                nptdms.ChannelObject("iv", "ai1", SWEEP / 2, clock | {"unit_string": "mA"}),
            ]
        )
    run = labctl.import_file("sweep.tdms")
    assert ohms(run) == pytest.approx(2e3)
    assert table_with(run, "time")["time"] == pytest.approx(1 + 0.25 * np.arange(6))
    with pytest.raises(labctl.Refused, match="TDMS file"):
        imported(Path("sweep.tdms").read_bytes()[:40])


def test_matlab_vectors_matrices_and_cells(imported):
    assert ohms(case("sweep.mat")) == pytest.approx(2e3)
    scipy.io.savemat("wide.mat", {"cell": {"V": SWEEP, "I": np.outer([1, 1 / 2, 1 / 3], SWEEP)}})
    assert ohms(labctl.import_file("wide.mat"), cycle_span=2) == pytest.approx(3)
    traces = np.array([SWEEP, SWEEP[:4]], object)
    scipy.io.savemat("cells.mat", {"G": traces, "dt": 0.5, "voltage": 2, "sample": "W3"})
    run = labctl.import_file("cells.mat")
    table = table_with(labctl.choose(run, record=2), "time", "current")
    assert (table["time"][-1], table["current"][-1]) == pytest.approx((1.5, 1.2))
    assert run.streams["#1"].source.settings["sample"] == "W3"
    with pytest.raises(labctl.Refused, match="MATLAB file is damaged"):
        imported((CASES / "sweep.mat").read_bytes()[:300])


def test_matlab_7_3():
    with h5py.File("new.mat", "w", userblock_size=512) as file:
        for name, values in (("V", SWEEP), ("I", SWEEP / 50)):
            file.create_dataset(name, data=values[None]).attrs["MATLAB_class"] = np.bytes_("double")
    with Path("new.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert ohms(labctl.import_file("new.mat")) == pytest.approx(50)


@pytest.mark.parametrize(
    "headings",
    [
        "Freq(Hz)\tZ'(a)\tZ''(b)\nEnd Comments",
        "freq/Hz\tRe(Z)/Ohm\t-Im(Z)/Ohm",
        "f (Hz)\t|Z| (ohm)\tPhase (deg)",
        "Frequency\tZreal\tZimag",
    ],
)
def test_an_impedance_however_it_is_written(imported, headings):
    z = 10 + 100 / (1 + 1j * np.arange(1, 6))
    parts = (abs(z), np.angle(z, True)) if "|" in headings else (z.real, z.imag)
    second = -parts[1] if "-" in headings else parts[1]
    run = imported(f"{headings}\n" + lines(range(1, 6), parts[0], second, mark="\t"))
    ((_, _, (real, imaginary)),) = drawn(run)
    assert real + 1j * imaginary == pytest.approx(z)


def test_a_heading_may_state_the_voltage_of_its_curve(imported):
    run = imported("Vd,Id (Vg=1V),Id (Vg=-0.5V)\n" + lines(SWEEP, SWEEP, SWEEP / 4))
    table = table_with(run, "drain_voltage", "gate_voltage", "drain_current")
    assert table["gate_voltage"].tolist() == [1] * 6 + [-0.5] * 6
    reads = imported("Pulse,I (uA) @ 200mV\n1,2\n2,4\n3,6\n")
    assert table_with(reads, "conductance")["conductance"] == pytest.approx([1e-5, 2e-5, 3e-5])


def test_a_row_that_numbers_the_columns_is_no_reading(imported):
    run = imported("V,Current #,,\n,1,2,3\n" + lines(SWEEP, SWEEP, SWEEP / 2, SWEEP / 3))
    assert run.summary["rows"] == 6
    assert ohms(run, cycle_span=1) == pytest.approx(2)


def test_trains_that_each_fill_a_line(imported):
    trains = [("Gprog", 14), ("Gerase", 16), ("Gprog", 15), ("Gerase", 13)]
    ramps = [np.linspace(1, 2, n)[:: 1 if label == "Gerase" else -1] for label, n in trains]
    text = "".join(
        f"{label}, {', '.join(map(str, g))}\n" for (label, _), g in zip(trains, ramps, strict=True)
    )
    table = table_with(imported("cell (2,4)\n" + text), "conductance", optional=["polarity"])
    assert table["conductance"] == pytest.approx(np.concatenate([ramps[n] for n in (1, 0, 3, 2)]))


def test_a_wgfmu_current_that_enters_the_other_channel(imported):
    phase = np.linspace(0, 2 * np.pi, 40)
    current = np.cos(phase) + 0.2 * np.sin(phase)
    text = "SetupTitle, PUND\nTestParameter, Name, OperationMode1, OperationMode2\n"
    text += "TestParameter, Value, Fast IV Vmeas, Fast IV Imeas\n"
    text += "DataName, MeasResult1_value, MeasResult2_value, MeasResult1_time\n"
    run = imported(text + lines(["DataValue"] * 40, np.sin(phase), -current, phase))
    assert table_with(run, "time", "voltage", "current")["current"] == pytest.approx(current)
