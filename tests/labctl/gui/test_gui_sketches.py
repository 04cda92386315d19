"""The parts of the window that need no screen."""

import numpy as np
import pytest

from instruments.core.errors import Refused
from labctl.campaigns.device_names import next_device
from labctl.gui.measure.copying import quoted_for_windows
from labctl.plotting.declared import plots_to_show
from labctl.plotting.grouping import LIVE, Curves
from labctl.plotting.sketches import Images
from labctl.plotting.thinning import ThinnedCurve
from labctl.services.jobs import QueuedRun, swept
from procedures.dc.iv import Iv
from procedures.framework.streams import Plot


def fed(trace, x, y, block):
    for first in range(0, len(x), block):
        trace.extend(x[first : first + block], y[first : first + block])
    return trace


@pytest.mark.parametrize("block", [777, 100_003, 400_000])
def test_thinning_is_bounded_and_loses_no_spike(block):
    y = np.random.default_rng(1).normal(size=400_000)
    spikes = np.arange(1234, len(y), 20_000)
    y[spikes], y[spikes + 1], y[spikes + 2] = 50, -50, np.nan
    trace = fed(ThinnedCurve(100), np.arange(len(y)), y, block)
    assert 100 <= len(trace.x) <= 300 and (np.diff(trace.x) > 0).all()
    assert set(spikes) | set(spikes + 1) <= set(trace.x)
    np.testing.assert_array_equal(trace.y, y[trace.x.astype(int)])


def test_a_logarithmic_axis_keeps_every_decade():
    x = np.arange(1.0, 200_000)
    counts, _ = np.histogram(np.log10(fed(ThinnedCurve(100, log=True), x, 1 / x, 5000).x), range(6))
    assert counts.min() >= 9


def test_a_cloud_keeps_its_spread():
    x, y = np.random.default_rng(1).normal(size=(2, 200_000))
    assert fed(ThinnedCurve(400, cloud=True), x, y, 30_000).y.std() == pytest.approx(1, abs=0.1)


def test_of_many_cycles_whole_ones_are_kept_with_the_first_and_last():
    units = {"v": "V", "i": "A", "cycle": "", "status": ""}
    curves = Curves(Plot("", "", "v", ("i",), split="cycle"), units, LIVE)
    rows = np.arange(10_000)
    table = {"v": rows % 10, "i": rows, "cycle": rows // 10, "status": rows == 5555}
    for first in range(0, len(rows), 333):
        curves.add({name: values[first : first + 333] for name, values in table.items()})
    assert curves.groups_seen == 1000 and list(curves.groups) == [*range(0, 1000, 64), 999]
    assert all(group["i"].x.tolist() == list(range(10)) for group in curves.groups.values())
    assert curves.flagged["compliance"].y.tolist() == [5555]


def test_images_are_spread_over_the_run():
    images = Images(Plot("", "", "n", ("image",), "images"), {"n": "", "image": ""})
    for n in range(30):
        images.add({"n": np.array([n]), "image": np.full((1, 2, 2), n)})
    assert [image[0, 0] for _, image in images.images.values()] == [0, 8, 16, 24, 29]


def test_raw_data_is_shown_when_only_derived_plots_are_declared():
    spectrum = Plot("Spectrum", "spectrum", "frequency", ("density",))
    trace, same = plots_to_show((spectrum,), {"samples": {"time": "s", "current": "A"}}, live=True)
    assert (trace.x, trace.y, same) == ("time", ("current",), spectrum)


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("compliance", "1uA:100uA:3:log", ["1 µA", "10 µA", "100 µA"]),
        ("points", "11, 21", ["11", "21"]),
        ("shape", "single, double", ["single", "double"]),
        ("bias", "a=1V,b=2V; a=0V", ["a=1V,b=2V", "a=0V"]),
    ],
)
def test_any_parameter_can_be_swept(name, text, values):
    assert [job.values[name] for job in swept(QueuedRun(Iv, {}), name, text)] == values


@pytest.mark.parametrize(("name", "text"), [("stop", "1,5 V"), ("points", "2:3:3"), ("stop", "")])
def test_a_doubtful_sweep_is_refused(name, text):
    with pytest.raises(Refused):
        swept(QueuedRun(Iv, {}), name, text)


def test_windows_quoting_hides_the_shells_signs():
    words = {"stop=1V": "stop=1V", "a&b": '"a&b"', 'a "b" \\': '"a ""b"" \\\\"', "5%": '"5"^%""'}
    assert {word: quoted_for_windows(word) for word in words} == words


def test_the_next_device():
    names = {"": "1", "r2c9": "r2c10", "D007b": "D008b", "pad": "pad1"}
    assert {name: next_device(name) for name in names} == names
