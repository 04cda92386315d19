"""What the key of a figure says."""

import numpy as np
import pytest

import labctl
from labctl import Axis, Panel
from labctl.analysis.figures import figure_of
from labctl.plotting.colours import ON_BLACK, ON_WHITE
from labctl.plotting.grouping import STORED, Curves
from labctl.plotting.looks import looks


@pytest.mark.parametrize("palette", [ON_WHITE, ON_BLACK])
def test_no_two_curves_share_a_colour(palette):
    panel = Panel(Axis("x"), Axis("y"))
    for number in range(12):
        panel.line([0, 1], [0, number], f"curve {number}")
    assert len({each.colour for each in looks(panel.marks, palette)}) == 12


@pytest.mark.parametrize(("stored", "shown"), [((0, 1, 2), (1, 2, 3)), ((0, 1, 10), (0, 1, 10))])
def test_cycles_count_from_one_unless_they_are_cycles_done(stored, shown):
    plot = labctl.Plot("Loops", "", "x", ("y",), split="cycle")
    curves = Curves(plot, dict.fromkeys(("x", "y", "cycle"), ""), STORED)
    curves.add({"x": np.ones(3), "y": np.ones(3), "cycle": np.array(stored)})
    assert [each.label for each in curves.panel().marks] == [f"cycle {n}" for n in shown]


def test_a_defect_map_names_its_colours():
    run = labctl.run("array-map", "sim:array-9x3:transistor", seed=1)
    of_an_old_run = run.plots[1]._replace(title="1 open, 2 shorted, 3 stuck, 4 flagged")
    picture = figure_of(run, of_an_old_run).save("defects.svg").read_text("utf-8")
    assert "shorted" in picture and "1 open" not in picture
