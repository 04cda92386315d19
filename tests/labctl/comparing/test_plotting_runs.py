"""Figures of imported runs whose values follow a formula."""

import csv
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import labctl
from labctl.comparing.plots import comparison_of

HALF = np.r_[np.linspace(0, 1.5, 16), np.linspace(1.4, 0.1, 14)].round(1)


def imported(name, heading, rows, **labels):
    Path("table.csv").write_text("\n".join([heading, *(",".join(map(str, r)) for r in rows)]))
    run = labctl.import_file("table.csv", f"wafer/{name}.h5", device=name)
    return labctl.label(run.path, **labels) if labels else run


def looped(name, lrs, hrs=1e6, **labels):
    """A loop for each LRS, which sets at 1 V and resets at -1 V."""
    rows = []
    for on in lrs:
        rows += [(v, v / (hrs if n < 10 else on)) for n, v in enumerate(HALF)]
        rows += [(-v, -v / (on if n < 10 else hrs)) for n, v in enumerate(HALF)]
    return imported(name, "V,I", [*rows, (0, 0)], **labels)


def drawn(*runs, **options):
    """The first panel's data by label, and the figure."""
    figure = comparison_of(*runs or ["wafer"], **options).figure
    return {m.label: m for m in figure.panels[0].marks if m.role == "data"}, figure


def test_the_hrs_that_a_run_began_in_is_no_lrs_of_the_cdf(measure):
    run = measure("iv", "sim:b1500:rram", first="reset", cycles=3)
    (lrs,) = drawn(run, kind="cdf", y="lrs")[0].values()
    assert lrs.x == pytest.approx(2.8e3, rel=0.2)


def test_samples_are_kept_apart_unless_they_are_pooled_by_name():
    looped("a", [1e3, 2e3, 3e3], sample="control")
    looped("b", [4e3, 5e3, 6e3], sample="treated")
    marks, figure = drawn(kind="cdf", y="lrs")
    assert list(marks) == ["control (σ/µ = 50 %)", "treated (σ/µ = 20 %)"]
    control = marks["control (σ/µ = 50 %)"]
    assert np.r_[control.x, control.y] == pytest.approx([1e3, 2e3, 3e3, 1 / 6, 3 / 6, 5 / 6])
    assert "Each rests on 3 cycles of 1 device" in figure.caption
    caption = drawn(kind="cdf", y="lrs", pool="sample")[1].caption
    assert "6 cycles of 2 devices" in caption and "differ in sample are pooled" in caption


def test_resistance_against_area_has_its_slope_and_a_map_its_places():
    for n, (area, place) in enumerate({1: "0,0", 10: "1,0", 100: "1,2"}.items()):
        looped(f"d{n}", [1e3], 1e7 / area, area=f"{area} um2", position=place)
    marks, figure = drawn(x="area", y="hrs")
    ((label, points),) = marks.items()
    assert label.startswith("slope −1") and points.y == pytest.approx([1e7, 1e6, 1e5])
    assert figure.panels[0].x.wording(1e-12, 1e-10)[0] == "area (µm²)"
    assert drawn(x="area", y="off_resistance_area")[0][""].y == pytest.approx([0.1] * 3)
    assert len(comparison_of("wafer", kind="map", y="hrs").figure.panels) == 3
    (panel,) = comparison_of("wafer", kind="map", y="hrs", pool="area").figure.panels
    expected = [[np.nan, 1e5], [np.nan, np.nan], [1e7, 1e6]]
    assert panel.values == pytest.approx(np.array(expected), nan_ok=True)


def test_imported_fatigue_and_lone_values_get_the_figure_that_suits_them():
    for sample, highest in {"A": 20, "B": 30}.items():
        rows = zip([1, 10, 100, 1e3, 1e4], np.array([0.8, 0.9, 1, 0.9, 0.7]) * highest, strict=True)
        imported(sample, "cycle,polarisation (uC/cm2)", rows, sample=sample)
    marks, figure = drawn()
    assert [each.y.max() for each in marks.values()] == pytest.approx([20, 30])
    assert (list(marks), figure.panels[0].y.unit) == (["A", "B"], "µC/cm²")
    assert drawn(y="highest_remanent_polarisation")[1].panels[0].x.names == ("A", "B")


def test_an_arrhenius_plot_gives_the_activation_energy():
    for celsius in (25, 75, 125):
        hrs = 10 * np.exp(0.35 / (8.617333e-5 * (celsius + 273.15)))
        looped(f"t{celsius}", [1e3], hrs, temperature=celsius)
    ((label, points),) = drawn(kind="arrhenius", y="hrs")[0].items()
    assert label.startswith("Eₐ = 0.35") and points.x[0] == pytest.approx(1000 / 298.15)


def test_loops_have_their_median_on_top_and_lose_no_decades_to_zero_volts():
    looped("a", [1e3, 2e3, 8e3])
    marks, figure = drawn()
    assert np.nanmax(marks["median"].y) == pytest.approx(1.5 / 2e3)
    (panel,) = figure.panels
    assert panel.y.limits[0] > 1e-8
    arrows = [each.x for each in panel.marks if each.shape == "arrow"]
    assert [np.sign(end - start) for start, end in arrows] == [1, -1, -1, 1]


def test_a_figure_has_a_column_s_width_and_its_numbers_beside_it(cli):
    looped("a", [1e3, 2e3, 3e3], sample="$x^$")
    looped("b", [4e3, 5e3, 6e3], sample="B")
    words = ("plot", "wafer", "y=lrs", "--out", "a.png", "--out", "a.svg", "--data", "a.csv")
    assert cli(*words, "--json").json["files"] == ["a.png", "a.svg"]
    assert Image.open("a.png").width == pytest.approx(89 / 25.4 * 600, abs=1)
    texts = "".join(ElementTree.parse("a.svg").getroot().itertext())
    assert "$x^$" in texts and "(kΩ)" in texts and "simulated" not in texts
    with Path("a.csv").open(encoding="utf-8-sig") as file:
        values = [float(row["value"]) for row in csv.DictReader(file) if row["sample"] == "B"]
    assert values == pytest.approx([4e3, 5e3, 6e3])
    assert "already exists" in cli(*words).err


def test_every_panel_of_simulated_data_says_so():
    runs = [replace(looped("a", [1e3, 2e3, 3e3]), simulated=True), looped("b", [4e3, 5e3, 6e3])]
    sheet = labctl.plot(runs[0], kind="overlay,cdf")
    assert isinstance(sheet, Figure) and sheet.get_figwidth() == pytest.approx(183 / 25.4)
    assert [axes.get_title("right") for axes in sheet.axes] == ["simulated"] * 2
    marks, figure = drawn(runs, y="lrs")
    assert [label.split()[0] for label in marks] == ["measured", "simulated"]
    assert figure.origin == "partly simulated"
    with pytest.raises(labctl.Refused, match="never pooled"):
        drawn(runs, y="lrs", pool="simulated")


def test_a_request_that_cannot_be_drawn_is_refused_with_the_reason(cli):
    looped("a", [1e3])
    for word, message in {
        "kind=pie": "kind of figure",
        "kind=map": "position",
        "by=smaple": "sample",
        "ylim=1mA..1nA": "lower one first",
        "--width=85": "no size",
        "sample=W9": "None meets",
    }.items():
        outcome = cli("plot", "wafer", word)
        assert (outcome.code, message in outcome.err) == (2, True), outcome.err
    assert not Path("figure.pdf").exists()


def test_retention_times_follow_their_law_also_where_the_state_is_lost_altogether():
    time = np.geomspace(1, 1e7, 15)
    for celsius in (60, 105, 150):
        tau = 2e-8 * np.exp(1.1 / (8.617333e-5 * (celsius + 273.15)))
        rows = zip(time, 1e-7 + 1e-3 * np.exp(-time / tau), strict=True)
        imported(f"t{celsius}", "time (s),conductance (S)", rows, temperature=celsius)
    marks, figure = drawn(kind="arrhenius")
    (points,) = marks.values()
    assert points.y[-1] == pytest.approx(-tau * np.log(0.9), rel=0.05)
    assert "1 extrapolated" in figure.caption


def test_devices_with_only_a_bound_on_their_retention_time_keep_their_rank():
    time = np.geomspace(1, 1e4, 25)
    lives = {"mixed": [0.01, 100, 1000, np.inf, np.inf], "good": [100, np.inf, np.inf]}
    for sample, each in lives.items():
        for number, life in enumerate(each):
            reads = (1 + number) * 1e-5 * 0.9 ** np.sqrt(time / life)
            imported(f"{sample}{number}", "t,G", zip(time, reads, strict=True), sample=sample)
    figure, series, _ = comparison_of("wafer", kind="cdf", y="retention_time")
    good, mixed = (each for _, each in series)
    assert mixed.median == pytest.approx(1000, rel=0.1)
    assert good.text(good.median) == "over 2.78 h"
    assert "2 with only a lower bound" in figure.caption and "Kaplan-Meier" in figure.caption
    assert "not extended" in labctl.plot("wafer", "sample=good", kind="overlay").caption


def test_a_device_s_endurance_runs_follow_each_other_though_the_clock_was_put_back():
    runs = []
    for ohms, start in ((1e3, "02:50:00+02:00"), (2e3, "02:10:00+01:00")):
        rows = [(cycle, ohms, 1e6) for cycle in range(1, 11)]
        run = imported(f"{ohms:g}", "cycle,LRS (ohm),HRS (ohm)", rows)
        runs.append(replace(run, device="A1", start_time=f"2026-10-25T{start}"))
    marks = drawn(*runs)[1].panels[0].marks
    lrs = {round(mark.y[0]): mark.x[0] for mark in marks if mark.hollow}
    assert lrs == {1000: 1, 2000: 11}
