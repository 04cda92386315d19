import subprocess
import sys
from itertools import pairwise
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.cbook import boxplot_stats

from labctl import Axis, Figure, Heatmap, Panel, Plot, Refused
from labctl.plotting.colours import ON_WHITE
from labctl.plotting.declared import new_sketch
from labctl.plotting.grouping import LIVE, STORED
from labctl.plotting.looks import looks, placed
from labctl.plotting.print_style import PrintStyle
from labctl.plotting.printing import draw

V, AMPS = Axis("voltage", "V"), Axis("current", "A")


def sketched(plot, detail=STORED, block=10**9, units=None, **columns):
    sketch = new_sketch(plot, dict.fromkeys(columns, "") | (units or {}), detail)
    for first in range(0, len(columns[plot.x]), block):
        sketch.add(
            {name: np.asarray(each[first : first + block]) for name, each in columns.items()}
        )
    return sketch.panel()


@pytest.mark.parametrize(
    ("axis", "ends", "value", "label", "tick"),
    [
        (Axis("G", "S"), (0, 60e-6), 48.2e-6, "G (µS)", "48.2"),
        (Axis("R", "ohm"), (9e3, 11e3), 1e4, "R (kΩ)", "10"),
        (Axis("V", "V"), (-0.5, 0.2), -0.25, "V (V)", "−0.25"),
        (Axis("t", "s"), (0, 5e3), 2e3, "t (s)", "2000"),
        (Axis("T", "degC"), (0, 0.05), 0.02, "T (°C)", "0.02"),
        (Axis("yield", "share"), (0, 1), 0.6, "yield (%)", "60"),
        (Axis("I", "A", log=True), (1e-9, 1e-2), 1e-2, "I (A)", "10⁻²"),
        (Axis("S", "A²/Hz"), (0, 3e-20), 2e-20, "S (A²/Hz)", "2×10⁻²⁰"),
    ],
)
def test_the_prefix_stands_in_the_unit_and_not_on_the_ticks(axis, ends, value, label, tick):
    heading, text = axis.wording(*ends)
    assert (heading, text(value)) == (label, tick)


@pytest.mark.parametrize(
    ("across", "style"), [(1, None), (3, None), (1, PrintStyle("45 mm")), (3, PrintStyle())]
)
def test_the_labels_of_ticks_never_touch(across, style):
    linear = [(0, 36_000), (-4.4e4, 4.4e4), (1000.1, 1000.9)]
    logarithmic = [(1500, 7500), (90, 7000), (2e-20, 9e-20), (1, 3e8), (1e-12, 1e12), (1e-3, 5e3)]
    panels = [
        Panel(Axis("time", "s", log=ends in logarithmic), AMPS).line(ends, [1, 2])
        for ends in linear + logarithmic
    ]
    sheet = draw(Figure("Ticks", *panels, across=across), style)
    sheet.savefig("ticks.png", dpi=sheet.dpi)
    for axes in sheet.axes:
        low, high = axes.get_xlim()
        with matplotlib.rc_context(sheet.settings):
            labels = [e for e in axes.get_xticklabels() if low <= e.get_position()[0] <= high]
            boxes = [each.get_window_extent() for each in labels if each.get_text()]
        assert len(boxes) > 1
        assert all(left.x1 + 1 < right.x0 for left, right in pairwise(boxes)), labels


def test_a_logarithmic_axis_shows_magnitudes_and_says_so():
    panel = Panel(V, Axis("current", "A", log=True))
    panel.points([1, 2, 3], [-4.0, 0, 2], error=1).horizontal(0, to=3).horizontal(0)
    _, y_axis, (points, span) = placed(panel)
    assert y_axis.quantity == "|current|" and span.y.tolist() == [2, 3]
    np.testing.assert_array_equal([points.y, points.low], [[4, np.nan, 2], [3, np.nan, 1]])


@pytest.mark.parametrize(("detail", "block"), [(LIVE, 37), (LIVE, 4001), (STORED, 10**9)])
def test_many_loops_keep_their_shape_in_bounded_memory(detail, block):
    angle = np.arange(100_000) * 2 * np.pi / 100
    (line,) = sketched(
        Plot("", "", "x", ("y",)), detail, block, x=np.cos(angle), y=np.sin(angle)
    ).marks
    steps = np.hypot(np.diff(line.x), np.diff(line.y))
    assert 400 < len(line.x) < 3.1 * detail.bins
    assert np.nanmax(steps) < 0.3  # a chord across the circle would be up to 2


def test_a_single_slow_loop_and_a_long_line_keep_their_spikes():
    x = np.r_[np.linspace(0, 1, 100_000), np.linspace(1, 0, 100_000)]
    y = np.where(np.arange(len(x)) == 123_456, -9.0, x)
    for panel in Panel(V, AMPS).line(x, y), sketched(Plot("", "", "x", ("y",)), x=x, y=y):
        (line,) = panel.marks
        assert len(line.x) <= 12_000 and line.y.min() == -9 and panel.note == "thinned"


def test_rows_give_the_same_panel_live_as_stored():
    rows = np.arange(300)
    status = np.select([rows == 7, rows == 250], [1, 2])
    columns = {"v": rows % 100, "i": rows, "gate": 0.5 - rows // 100 / 4, "status": status}
    plot = Plot("", "", "v", ("i",), split="gate")
    live, stored = (
        sketched(plot, *how, units={"gate": "V"}, **columns) for how in ((LIVE, 7), (STORED,))
    )
    labels = ["gate 0 V", "gate 250 mV", "gate 500 mV", "compliance", "flagged"]
    assert [each.label for each in stored.marks] == labels
    assert looks(live.marks, ON_WHITE) == looks(stored.marks, ON_WHITE)
    assert [each.y.tolist() for each in live.marks] == [each.y.tolist() for each in stored.marks]
    assert [each.y.tolist() for each in stored.marks[3:]] == [[7], [250]]


@pytest.mark.parametrize(("points", "note"), [(10, ""), (200, "151 of 300 curves")])
def test_cycles_are_left_out_only_when_they_are_long(points, note):
    rows = np.arange(300 * points)
    panel = sketched(
        Plot("", "", "v", ("i",), split="n"), v=rows % points, i=rows, n=rows // points
    )
    assert panel.note == note and len(panel.marks) == 24
    drawn = sum(np.isfinite(each.y).sum() for each in panel.marks)
    assert drawn == points * (151 if note else 300)


@pytest.mark.parametrize("places", [[0, 0.5], [0, -1], [0, np.nan], [0, 10**7]])
def test_a_map_of_impossible_places_is_refused(places):
    with pytest.raises(Refused):
        sketched(Plot("", "", "a", ("c",), "map", split="b"), a=places, b=places, c=[1, 2])


def test_boxes_agree_with_matplotlibs():
    values = np.random.default_rng(1).lognormal(size=200)
    box, median, outliers = Panel(V, AMPS).boxes([values]).marks
    (theirs,) = boxplot_stats(values)
    corners = np.unique(box.y[np.isfinite(box.y)])
    assert corners == pytest.approx([theirs[key] for key in ("whislo", "q1", "q3", "whishi")])
    assert median.y[0] == theirs["med"] and sorted(outliers.y) == sorted(theirs["fliers"])


def test_a_cdf_steps_up_at_each_value():
    (cdf,) = Panel(V, Axis("share")).cdf([3, np.nan, 1]).marks
    assert (cdf.x.tolist(), cdf.y.tolist()) == ([1, 1, 1, 3, 3, 3], [0, 0, 0.5, 0.5, 1, 1])


def test_every_text_stays_text_and_odd_data_is_drawn(tmp_path):
    texts = [f"${name}^$ <b>" for name in "abcdefgh"]
    panel = Panel(Axis(texts[0], names=(texts[1],)), Axis("y", log=True), texts[2])
    panel.line([0, 1], [1, np.inf], texts[3]).marker(0, 1, texts[4]).vertical(1, texts[5], to=2)
    empty = Panel(Axis("x", log=True), AMPS).line([], []).points([], []).band([], [], [])
    empty.cdf([]).boxes([[]]).vertical(np.nan, "nowhere").points(0, 1e300)
    cells = Heatmap(V, V, Axis(texts[6]), np.ones((2, 2)), numbered=True)
    path = Figure(texts[7], panel, empty, cells, simulated=True).save(tmp_path / "new" / "a.svg")
    written = {each.strip() for each in ElementTree.parse(path).getroot().itertext()}
    assert written >= {*texts[:7], f"{texts[7]} (simulated)"} and "nowhere" not in written


def test_mistakes_are_named(tmp_path):
    with pytest.raises(Refused, match="equal length"):
        Panel(V, AMPS).line([1, 2], [1, 2, 3])
    with pytest.raises(Refused, match="fit"):
        Panel(V, AMPS).line([1], [1], role="fitt")
    with pytest.raises(Refused, match=r"\.png"):
        Figure("a", Panel(V, AMPS)).save(tmp_path / "run.h5")


def test_a_run_and_its_figure_need_neither_toolkit():
    script = """
import sys, labctl
run = labctl.run("iv", "sim:b1500:resistor", stop=1, points=5)
assert labctl.result_of(run, "resistance").figure.simulated
assert not {"matplotlib", "PyQt6", "pyqtgraph"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
