from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import labctl
from instruments.core.errors import Aborted, Refused
from procedures.arrays.program import Program
from procedures.arrays.target_files import read_targets
from procedures.arrays.write_verify import WriteOutcome

DEVICES = ["fe-diode", "rram", "cbram", "transistor"]


@pytest.mark.parametrize("device", DEVICES)
def test_cells_land_from_reset_and_from_fully_on(rigged, bench_file, device):
    bench, rig = rigged(bench_file(device, 30, 40))
    stuck, pulse = rig.array.snapshot()["stuck"] > 0, bench.profile.set
    for most_rounds in (3, 4):
        run = labctl.run("program", bench)
        outcome = run.streams["cells"]["outcome"]
        assert np.mean(outcome[~stuck] == WriteOutcome.ON_TARGET) >= 0.995
        assert run.summary["mean_verify_rounds"] <= most_rounds
        assert set(run.summary["dead_cell_numbers"]) <= set(np.flatnonzero(stuck))
        assert (outcome[stuck] != WriteOutcome.MISSED).all()
        bench.array.pulse(range(1200), pulse.amplitude, pulse.width, 20)
        bench.clock.sleep(15)


def test_ispp_lands_the_cells_in_three_times_the_rounds(measure, bench_file):
    name = bench_file("fe-diode", 30, 40)
    adaptive, ispp = (measure("program", name, method=m).summary for m in ("adaptive", "ispp"))
    assert ispp["yield"] > 0.995
    assert ispp["mean_verify_rounds"] > 3 * adaptive["mean_verify_rounds"]


@pytest.mark.parametrize("device", DEVICES[1:])
def test_one_cell_on_the_wire(measure, device):
    assert measure("program", f"sim:b1500:{device}").summary["final_yield"] == 1


def test_a_cell_at_the_end_of_its_range_is_missed_and_not_dead(rigged, bench_file):
    bench, _ = rigged(bench_file("fe-diode", 1, 8))
    bench.array.pulse(range(8), 3.5, 1e-3)
    run = labctl.run("program", bench, target="294 pS")
    assert set(run.streams["cells"]["outcome"]) == {WriteOutcome.ON_TARGET, WriteOutcome.MISSED}


def test_noise_does_not_hide_dead_cells_that_read_far_above_the_range(rigged, bench_file):
    bench, rig = rigged(bench_file("fe-diode", 30, 40))
    dead = labctl.run("program", bench, temperature=85).summary["dead_cell_numbers"]
    hidden = rig.array.snapshot()
    assert set(np.flatnonzero(hidden["stuck"] * hidden["switched"])) <= set(dead)


def test_a_small_array_is_finished_cell_by_cell(rigged, bench_file):
    bench, rig = rigged(bench_file(rows=2, columns=4))
    touched, pulse = [], rig.array.pulse
    rig.array.pulse = lambda cells, *rest: (touched.extend(cells), pulse(cells, *rest))
    labctl.run("program", bench, rows=1, only="0-5,7")
    assert touched == sorted(touched)
    assert set(touched) == {4, 5, 7}


def test_levels_give_separate_states_on_the_stack(cli):
    words = "run program levels=profile rows=0-15 --bench sim:array-stack:fe-diode --seed 1 --json"
    summary = cli(*words.split()).json["summary"]
    assert (summary["cells"], summary["states"], summary["states_overlap"]) == (1024, 4, False)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"pattern": "checkerboard", "levels": "50uS,90uS"}, [50, 90, 50, 90, 50, 90]),
        ({"pattern": "stripes", "low": 0.1, "high": 0.5}, [67, 215, 67] * 2),
        ({"pattern": "gradient", "levels": 3, "high": 0.5}, [67, 141, 215] * 2),
    ],
)
def test_patterns(measure, bench_file, values, expected):
    run = measure("program", bench_file(rows=2, columns=3), **values)
    assert run.streams["cells"]["target"] * 1e6 == pytest.approx(expected)


MATRIX = np.array([[67e-6, np.nan], [215e-6, 104e-6]])


@pytest.mark.parametrize(
    ("name", "save", "unit"),
    [
        ("t.npy", lambda path: np.save(path, MATRIX.astype("f4")), "siemens"),
        ("t.npz", lambda path: np.savez(path, weights=MATRIX), "siemens"),
        ("t.txt", lambda path: np.savetxt(path, MATRIX, header="targets"), "siemens"),
        ("t.csv", lambda path: path.write_bytes(b"\xef\xbb\xbf0.1,\r\n0.5,0.2\r\n"), "share"),
        ("t.csv", lambda path: path.write_text('67 uS;\n"215uS";104e-6'), "siemens"),
    ],
)
def test_targets_come_from_files_as_people_save_them(measure, bench_file, name, save, unit):
    save(Path(name))
    cells = measure("program", bench_file(), file=name, file_unit=unit).streams["cells"]
    assert cells["cell"].tolist() == [0, 6, 7]
    assert cells["target"] == pytest.approx([67e-6, 215e-6, 104e-6])
    assert cells["conductance"] == pytest.approx(cells["target"], abs=0.02 * 370e-6)


@pytest.mark.parametrize(
    ("text", "values", "words"),
    [
        ("0.1,0.5", {}, "file_unit=share"),
        ("0.1,5", {"file_unit": "share"}, "no share"),
        ("1e-4,oops", {}, "row 1, column 2"),
        ("1e-4,1e-4\n1e-4", {}, "row 2 has 1"),
        (",0,1\n0,0.5,0.5", {"file_unit": "share"}, "without a header"),
        ("1e-4,1e-4\n" * 5, {}, "5 × 2"),
        ("", {}, "no matrix"),
        ("1e-4", {"file": "missing.csv"}, "cannot be read"),
        ("1e-4", {"target": "100 uS"}, "one source"),
        ("1e-4", {"rows": "4"}, "0 to 3"),
        ("1e-4", {"only": "1;2"}, "whole numbers"),
        ("", {"file": None, "levels": "profile"}, "device.levels"),
        ("", {"file": None, "method": "ispp", "ispp_stop": 2}, "outside the device's limits"),
    ],
)
def test_a_bad_job_is_refused_before_any_pulse(rigged, bench_file, text, values, words):
    Path("t.csv").write_text(text)
    bench, _ = rigged(bench_file())
    with pytest.raises(Refused, match=words):
        labctl.run("program", bench, **{"file": "t.csv"} | values)
    assert bench.cost.pulses == 0


def test_a_resumed_job_ends_like_an_unbroken_one(measure, bench_file, monkeypatch):
    name, values = bench_file("transistor", 5, 8), {"temperature": 40, "levels": 3}
    whole, handle = measure("program", name, **values), Program.handle

    def stopping(procedure, rows):
        found = handle(procedure, rows)
        if 10 in rows["cell"]:
            raise Aborted("Stopped.")
        return found

    with monkeypatch.context() as patch:
        patch.setattr(Program, "handle", stopping)
        patch.setattr("procedures.framework.procedure.checkpoint_pause", lambda saving: 0)
        broken = measure("program", name, **values)
    assert (broken.status, broken.summary["cells"]) == ("aborted", 5)
    resumed = labctl.resume(broken.path)
    assert resumed.summary == whole.summary
    assert resumed.cost["pulses"] == whole.streams["cells"]["pulses"][5:].sum()
    for stream in ("cells", "final"):
        np.testing.assert_equal(dict(resumed.streams[stream]), dict(whole.streams[stream]))


def test_the_map_finds_opens_shorts_and_stuck_cells_and_leaves_the_rest_alone(rigged, bench_file):
    bench, rig = rigged(bench_file("rram", 30, 40))
    hidden = rig.array.snapshot()
    hidden["stuck"][[3, 50]], hidden["size"][[3, 50]] = 1, (1e-6, 100)
    rig.array.restore(hidden)
    plain = labctl.run("array-map", bench)
    assert plain.cost["pulses"] == 0
    assert (plain.summary["open_cell_numbers"], plain.summary["shorted_cell_numbers"]) == (
        [3],
        [50],
    )
    assert (plain.summary["yield"], plain.summary["stuck_cells"]) == (1198 / 1200, "not tested")
    tested = labctl.run("array-map", bench, test_stuck=True)
    assert {3, 50, *tested.summary["stuck_cell_numbers"]} == set(np.flatnonzero(hidden["stuck"]))
    moved = bench.array.read(range(1200)).conductance - plain.streams["cells"]["conductance"]
    assert np.quantile(np.abs(moved), 0.99) < 0.02 * 370e-6


def test_an_unformed_array_has_no_yield_to_tell(measure, bench_file):
    assert "unknown" in measure("array-map", bench_file("rram-pristine")).summary["yield"]


def test_noisy_reads_are_averaged_until_the_yield_is_true(measure):
    Path("hasty.toml").write_text('extends = "fe-diode"\ndevice.read.time = "300 ns"')
    single, averaged = (
        measure("program", "sim:array-stack:hasty.toml", cells=400, reads=n).summary for n in (1, 0)
    )
    assert single["yield"] - single["final_yield"] > 0.3
    assert averaged["reads_averaged"] > 10
    assert averaged["final_yield"] > 0.9


@pytest.mark.parametrize("method", ["adaptive", "ispp"])
def test_a_cell_that_uses_up_its_budget_is_missed_and_the_job_goes_on(rigged, bench_file, method):
    Path("frail.toml").write_text('extends = "fe-diode"\ndevice.pulse_budget = 12')
    bench, rig = rigged(bench_file("frail.toml", 10, 10))
    given, pulse = np.zeros(100, int), rig.array.pulse
    rig.array.pulse = lambda cells, *rest: (np.add.at(given, cells, rest[2]), pulse(cells, *rest))
    run = labctl.run("program", bench, method=method)
    cells = run.streams["cells"]
    assert given.max() == 12
    assert cells["pulses"].tolist() == given.tolist()
    assert not cells["status"].any()
    assert set(cells["outcome"]) == {WriteOutcome.ON_TARGET, WriteOutcome.MISSED}
    assert run.summary["cells_out_of_pulses"] == np.sum(cells["outcome"] == WriteOutcome.MISSED)


def test_a_stuck_test_that_runs_out_of_pulses_leaves_the_cell_untested(rigged, bench_file):
    Path("frail.toml").write_text('extends = "fe-diode"\ndevice.pulse_budget = 2')
    bench, rig = rigged(bench_file("frail.toml", 1, 4))
    rig.array.restore(rig.array.snapshot() | {"stuck": np.ones(4)})
    assert not labctl.run("array-map", bench, test_stuck=True).streams["cells"]["response"].any()


def test_cell_is_not_taken_for_cells(measure):
    with pytest.raises(Refused, match="only=7"):
        measure("program", cell=5)


def test_swapped_set_and_reset_pulses_stop_the_job_after_a_few_cells(rigged, bench_file):
    swapped = 'device = { set.amplitude = "1.85 V", reset.amplitude = "-1.3 V" }'
    Path("swapped.toml").write_text(f'extends = "rram"\n{swapped}')
    bench, _ = rigged(bench_file("swapped.toml"))
    with pytest.raises(labctl.InstrumentError, match="set pulses must raise"):
        labctl.run("program", bench, out="swapped.h5")
    assert labctl.load("swapped.h5").summary["cells"] <= 6


@given(
    st.text('01.,;\t "\r\n#e-uS\0').map(str.encode) | st.binary().map(b"\x93NUMPY\1\0".__add__),
    st.sampled_from(["t.csv", "t.npy"]),
)
@example(b'"' + b"1," * 70000, "t.csv")
def test_any_file_gives_targets_or_a_refusal(content, name):
    Path(name).write_bytes(content)
    with suppress(Refused):
        assert read_targets(Path(name), "S", (2, 3)).shape == (6,)
