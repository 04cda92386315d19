import csv
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import labctl
from labctl.analysis.figures import figure_of
from labctl.comparing.observations import Observation
from labctl.comparing.series import Series, series_of
from labctl.plotting.printing import draw, image_of
from labctl.reports.contents import Contents


def store(name, procedure, columns):
    with (
        labctl.open_bench("sim:b1500:resistor") as bench,
        labctl.session(
            bench,
            procedure,
            {"s": dict.fromkeys(columns, "")},
            out=f"wafer/{name}.h5",
            labels=labctl.Labels(device=name),
        ) as run,
    ):
        run.record("s", **columns)


def test_a_report_over_many_devices_censors_survivors_and_lists_what_it_left_out(cli, monkeypatch):
    monkeypatch.setattr("labctl.reports.html.MOST_DRAWN", 0)
    cycle = np.arange(1, 101)
    for name, life in {"a": 10, "b": 20, "c": 30, "d": 100, "e": 100}.items():
        on = np.where(cycle <= life, 1e-4, 1e-6)
        store(name, "endurance", {"cycle": cycle, "on_conductance": on, "off_conductance": 1e-6})
    store("flat", "endurance", {"cycle": cycle, "on_conductance": 1e-6, "off_conductance": 1e-6})
    Path("wafer/broken.h5").write_text("not a run")
    outcome = cli("report", "wafer", "procedure=endurance", "--figures=figures", "--format=pdf")
    page = Path("wafer/report.html").read_text(encoding="utf-8")
    assert "<b>30 cycles</b>" in page and "5 devices, 2 still working" in page
    assert "<th>broken.h5</th>" in page and "<th>flat.h5</th><td>did not switch" in page
    figure, curves = map(Path, outcome.out.splitlines()[1:])
    assert (figure.name, curves.name) == ("endurance_endurance-cdf.pdf", "endurance_curves.pdf")
    assert figure.read_bytes().startswith(b"%PDF")
    assert "SIMULATED" in figure.with_suffix(".txt").read_text(encoding="utf-8")
    with figure.with_suffix(".csv").open(encoding="utf-8-sig") as file:
        assert [row["censored"] for row in csv.DictReader(file)] == ["False"] * 3 + ["True"] * 2


def imported(name, text, **options):
    Path("table.csv").write_text(text, encoding="utf-8")
    return labctl.import_file("table.csv", f"wafer/{name}.h5", **options)


def setting_at(volts, tag=""):
    swept = np.sign(volts) * np.linspace(0, 2, 21).round(1)
    return "".join(f"{tag}{v},{v / (1e3 if abs(v) >= abs(volts) else 1e6)}\n" for v in swept)


def pooled(*given):
    contents = Contents(given or ["wafer"])
    (finding,) = contents.findings
    every = [each for name in finding.key_results for each in series_of(finding.members, name)]
    values = {
        each.words: [
            (f"{row['sample']} {row['device']}".strip(), row["value"]) for row in each.rows()
        ]
        for each in every
    }
    return values, dict(contents.left_out)


def test_samples_temperatures_and_areas_each_get_their_own_row_above_the_settings(monkeypatch):
    usual = {"sample": "A", "temperature": "25", "area": "4 um2"}
    changes = [{}, {}, {}, {"sample": "<B>"}, {"temperature": "85"}, {"area": "9 um2"}]
    for number, change in enumerate(changes):
        run = imported(number, "V,I\n" + setting_at(round(1 + number / 10, 1)))
        labctl.label(run.path, **usual | change)
    (finding,) = Contents("wafer").findings
    rows = {row.label: (row.results["set voltage"].median, row.support) for row in finding.key_rows}
    assert rows == {
        "<B>, 25 °C, 4 µm²": ("1.3 V", "1 cycle of 1 device"),
        "A, 25 °C, 4 µm²": ("1.1 V", "3 cycles of 3 devices"),
        "A, 25 °C, 9 µm²": ("1.5 V", "1 cycle of 1 device"),
        "A, 85 °C, 4 µm²": ("1.4 V", "1 cycle of 1 device"),
    }
    monkeypatch.setattr("labctl.reports.html.data_url", lambda *_: "")
    page = labctl.write_report("wafer", "a.html").read_text(encoding="utf-8")
    places = [page.index(e) for e in ("differ in sample,", "&lt;B&gt;", "<figure", "<details>")]
    assert places == sorted(places) and "<B>" not in page


def test_a_report_says_that_a_plug_in_s_figures_are_missing():
    run = replace(imported("a", "a,b\n1,2\n2,3\n"), plots=(), summary={"peak_W": 6.0})
    theirs = replace(run, procedure="noise", summary={"plugin": "ours.py"})
    runs = [replace(run, procedure="heating"), theirs, run]
    page = labctl.write_report(runs, "a.html").read_text(encoding="utf-8")
    assert page.count("--plugin FILE") == 2 and "heating" in page and "ours.py made" in page


def test_each_device_counts_once_wherever_its_file_lies():
    for name, volts in {"day1/a": 1.0, "day2/a": 1.2, "day2/again": 1.2, "10": 0.8}.items():
        imported(name, "V,I\n" + setting_at(volts), sample="W3")
    record = "SetupTitle,IV\nMetaData,TestRecord.TestTarget,{}\nDataName,V,I\n{}"
    both = {"2": setting_at(1.4, "DataValue,"), "1": setting_at(1.6, "DataValue,")}
    imported("9", "".join(map(record.format, both, both.values())))
    values, left_out = pooled("wafer", "wafer/10.h5")
    devices = [("1", 1.6), ("2", 1.4), ("W3 10", 0.8), ("W3 day1/a", 1), ("W3 day2/a", 1.2)]
    assert sorted(values["set voltage"]) == devices
    assert left_out == {"day2/again.h5": "it holds the same readings as day2/a.h5"}


def test_switching_voltages_of_opposite_polarity_are_not_pooled():
    for name, volts in {"a": 1.0, "b": 1.2, "c": -1.0, "d": -1.4}.items():
        imported(name, "V,I\n" + setting_at(volts))
    values, _ = pooled()
    assert values["positive set voltage"] == [("a", 1.0), ("b", 1.2)]
    assert values["negative set voltage"] == [("c", -1.0), ("d", -1.4)]


def test_a_device_has_one_life_also_when_its_folder_has_moved():
    def cycled(name, device, good):
        rows = (f"{n},1e3,{1e5 if n <= good else 1e3}\n" for n in range(1, 31))
        return imported(name, "cycle,Ron,Roff\n" + "".join(rows), device=device)

    cut_off = replace(cycled("cut", "B", 99), status="interrupted")
    resumed = replace(cycled("resumed", "B", 20), parent=r"D:\lab\cut.h5")
    values, left_out = pooled(cycled("a", "A", 99), cycled("a-2", "A", 7), cut_off, resumed)
    assert values["endurance"] == [("A", 37), ("B", 20)]
    assert left_out == {"cut.h5": "a later run continues it"}


@pytest.mark.parametrize("devices", [10, 24, 40])
def test_the_median_life_is_where_half_have_failed(devices):
    lives = [(None, Observation("endurance", "", np.array([n + 1.0]))) for n in range(devices)]
    assert Series(lives).median == devices / 2


def test_a_campaign_tells_which_runs_never_took_place():
    Path("plan.toml").write_text(
        """bench = "sim:b1500:resistor"
        devices = [7]
        step = [
            { procedure = "iv", parameters.points = 3 },
            { procedure = "iv", when = "pristine" },
        ]"""
    )
    labctl.run_plan("plan.toml", out="night")
    shutil.move("night", "moved")
    shutil.copy("moved/0001_7_iv.h5", "moved/0001_7_iv-2.h5")
    contents = Contents(["moved/plan.h5"])
    left_out = contents.left_out
    assert [name for name, _ in contents.runs] == ["0001_7_iv.h5"]
    assert [name for name, _ in left_out] == ["run 2, 7, iv", "0001_7_iv-2.h5"]
    assert left_out[0][1] == "skipped: not pristine"


def test_a_long_trace_keeps_its_spike_and_long_sweeps_their_corners():
    time = np.arange(60_001)
    current = np.where(time == 31_234, 5, 1)
    run = imported("trace", "time,I (nA)\n" + "".join(map("{},{}\n".format, time, current)))
    (line,) = draw(figure_of(run, run.plots[0])).axes[0].lines
    assert len(line.get_xdata()) < 10_000 and line.get_ydata().max() == pytest.approx(5e-9)
    run = imported("loops", "V,I\n" + "0,0\n1,0.1\n2,0.2\n1,0.1\n" * 15_000)
    (line,) = draw(figure_of(run, run.plots[0])).axes[0].lines
    steps = np.abs(np.diff(line.get_xdata()))
    assert len(steps) < 40_000 and set(steps[np.isfinite(steps)]) == {1}


def test_names_in_a_file_stay_text_in_its_figure():
    run = imported("odd", "$x^$,$\\foo$ <b>\x01,中\n1,2,3\n2,3,4\n")
    image = image_of(figure_of(run, run.plots[0]), "svg", dpi=100)
    texts = {each.strip() for each in ElementTree.fromstring(image).itertext()}
    assert texts >= {"$x^$", "$\\foo$ <b>", "中"}


def test_a_plot_that_does_not_suit_its_columns_costs_only_itself():
    run = imported("plain", "a,b\n1,2\n2,3\n")
    good = run.plots[0]
    plots = (good._replace(x="c"), good._replace(kind="map"), good._replace(kind="images"), good)
    page = labctl.write_report([replace(run, plots=plots)], "a.html").read_text(encoding="utf-8")
    assert (page.count("is not drawn"), page.count("<img")) == (3, 1)


def test_an_import_gets_the_results_and_the_evidence_of_the_analysis_that_suits_it():
    time = np.geomspace(1, 1e4, 30)
    np.savetxt(
        "kept.csv", np.c_[time, 0.9 ** (time / 500)], delimiter=",", header="t,G", comments=""
    )
    np.savetxt("unnamed.csv", np.c_[time, time, time])
    runs = [labctl.import_file(name, "wafer") for name in ("kept.csv", "unnamed.csv")]
    page = labctl.write_report("wafer", "page.html").read_text("utf-8")
    assert "Analysis: retention" in page and "falls by 10 % within the run" in page
    assert 'alt="retention analysis"' in page and "It is not analysed" in page
    assert any("retention-analysis" in each.name for each in labctl.write_figures(runs[0], "out"))
