"""Stops, kills and resumes, on a sample that cannot be rewound."""

import random
import shutil
import time
from functools import partial
from pathlib import Path

import pytest

import labctl
from labctl import PulseTrain, Refused
from labctl.benches.bench_file import read_bench
from labctl.storage.checkpoints import load_checkpoint, save_checkpoint

ENDURANCE = {"set_width": 1e-3, "reset_width": 1e-3, "min_ratio": 1, "failures": 1000}
PLAN = """
[[step]]
procedure = "pulse"
parameters = { set_pulses = 2, reset_pulses = 2 }
[[step]]
procedure = "pulse-cells"
parameters = { pulses = 5 }
[[step]]
procedure = "endurance"
parameters = { cycles = 4, set_width = 1e-3, reset_width = 1e-3 }
"""


def start(name, **values):
    return partial(labctl.run, name, "bench.toml", out="data/first.h5", **values)


def resume(path="data/first.h5", **options):
    return partial(labctl.resume, path, "bench.toml", **options)


def start_plan(text=PLAN):
    Path("plan.toml").write_text(text)
    return partial(labctl.run_plan, "plan.toml", "bench.toml", out="data")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(16 * metafunc.config.getoption("--effort")))


@pytest.mark.usefixtures("effort")
def test_no_chain_of_stops_kills_and_resumes_gives_more_pulses_than_planned(lab, seed):
    rng = random.Random(seed)
    cycles = rng.randint(3, 40)
    first, planned = [
        (start("endurance", cycles=cycles, reads="log", **ENDURANCE), 2 * cycles),
        (start("endurance", cycles=4, **ENDURANCE), 8),
        (start("pulse-cells", pulses=7), 7),
        (start_plan(), 17),
    ][seed % 4]
    sample = lab(rng.choice(["b1500", "k4200"]), budget=planned)
    refusals = []
    for attempt in range(6):
        files = sorted(Path("data").glob("*.h5"))
        ending = rng.choice(["kill", "kill", "stop", "fault"]) if attempt < 4 else None
        after = rng.randint(1, 60 if seed % 4 == 2 else 250) if ending else 0
        try:
            sample.attempt(resume(rng.choice(files)) if files else first, ending, after)
        except Refused as refusal:
            refusals.append(str(refusal))
        assert sample.pulses < planned + 0.4
    expected = ("nothing to resume", "cannot be resumed", "is not empty")
    assert [text for text in refusals if not any(words in text for words in expected)] == []


def test_the_count_of_pulses_is_true_of_an_unbroken_plan(lab):
    sample = lab()
    assert sample.attempt(start_plan()).summary["finished"] == 3
    assert sample.pulses == pytest.approx(17, abs=0.3)


def test_a_killed_endurance_ends_within_its_budget_and_claims_only_sure_cycles(lab):
    sample = lab(budget=100)
    values = ENDURANCE | {"cycles": 49, "reads": "log"}
    assert sample.attempt(start("endurance", **values), "kill", 200) is None
    assert 0 < sample.pulses < 90
    done = sample.attempt(resume())
    assert done.summary["cycles"] + done.summary["most_uncounted_cycles"] == 49
    assert 2 * done.summary["cycles"] - 1.5 < sample.pulses < 98.4
    with pytest.raises(Refused, match=f"continued in .*{done.path.name}, which is finished"):
        sample.attempt(resume())


class Careless(labctl.Procedure):
    name = "test-careless"

    def acquire(self):
        self.checkpoint()
        self.bench.pulser.fire(PulseTrain("top", 5, 1e-3, count=6))
        raise labctl.Aborted


def test_a_procedure_that_would_repeat_pulses_is_not_resumed(lab):
    sample = lab()
    sample.attempt(start(Careless))
    with pytest.raises(Refused, match="6 pulses after its last checkpoint"):
        sample.attempt(resume())


def test_the_budget_is_carried_along_the_chain(lab, monkeypatch):
    monkeypatch.setattr(Careless, "resumes_after_pulses", True)
    sample = lab(budget=15)
    sample.attempt(start(Careless))
    sample.attempt(resume())
    with pytest.raises(Refused, match="18 pulses"):
        sample.attempt(resume())
    assert sample.pulses == pytest.approx(12, abs=0.2)


def test_a_chain_survives_a_renamed_folder_but_not_a_lost_link(lab):
    sample = lab()
    sample.attempt(start("endurance", cycles=9, **ENDURANCE), "kill", 80)
    sample.attempt(resume(out="data/second.h5"), "kill", 80)
    Path("data").rename("moved")
    shutil.move("moved/second.h5", "away.h5")
    with pytest.raises(Refused, match="no longer there"):
        sample.attempt(resume("moved/first.h5"))
    shutil.move("away.h5", "moved/second.h5")
    assert Path(sample.attempt(resume("moved/first.h5")).parent).name == "second.h5"


def test_another_runs_checkpoint_is_refused(lab):
    sample = lab()
    sample.attempt(start("endurance", cycles=9, **ENDURANCE), "stop", 80)
    Path("data").rename("other")
    sample.attempt(start("endurance", cycles=9, **ENDURANCE), "stop", 80)
    shutil.copy("other/first.h5.checkpoint.npz", "data")
    with pytest.raises(Refused, match="belongs to another run"):
        sample.attempt(resume())


def test_a_plan_with_a_failed_step_is_resumed(lab):
    sample = lab()
    reads = '[[step]]\nprocedure = "retention"\nparameters = { duration = 9, points = 20 }\n'
    failed = sample.attempt(start_plan(reads + PLAN), "fault", 40)
    assert [row["status"] for row in failed.summary["runs"]] == ["failed", *["finished"] * 3]
    assert sample.attempt(resume("data/plan.h5")).summary["finished"] == 4
    assert sample.pulses == pytest.approx(17, abs=0.3)
    with pytest.raises(Refused, match="nothing to resume"):
        sample.attempt(resume("data/plan.h5"))


@pytest.mark.parametrize("set_back", [30, 1e4])
def test_a_clock_that_was_set_back_gives_no_retention_times(lab, monkeypatch, set_back):
    sample = lab()
    sample.attempt(start("retention", duration=1000, points=20, spacing="linear"), "stop", 40)
    calendar, uptime = time.time, time.monotonic
    monkeypatch.setattr(time, "time", lambda: calendar() + 400 - set_back)
    monkeypatch.setattr(time, "monotonic", lambda: uptime() + 400)
    with pytest.raises(Refused, match="--stopped-for"):
        sample.attempt(resume())
    rows = sample.attempt(resume(stopped_for="400 s")).streams["retention"]
    (after,) = rows["gap"].nonzero()[0]
    assert rows["time"][after] - rows["time"][after - 1] == pytest.approx(400, abs=1)


def test_a_retention_is_not_continued_once_a_later_step_has_used_its_cell(lab):
    sample = lab()
    reads = '[[step]]\nprocedure = "retention"\nparameters = { duration = 9, points = 20 }\n'
    sample.attempt(start_plan(reads + PLAN), "fault", 40)
    again, *_ = sample.attempt(resume("data/plan.h5")).summary["runs"]
    assert again["reason"] == "tried again after later steps"
    assert labctl.load(Path("data", again["file"])).parent == ""


@pytest.mark.parametrize("lost", ["0001*", "progress/*"])
def test_a_plan_repeats_no_step_whose_records_are_gone(lab, lost):
    sample = lab()
    sample.attempt(start_plan(), "kill", 100)
    assert sample.pulses > 1
    for path in [*Path("data").glob(lost), *Path("data").glob("0001*")]:
        path.unlink(missing_ok=True)
    sample.attempt(resume("data/plan.h5"))
    assert sample.pulses < 17.4


def test_a_session_that_would_repeat_a_burst_is_refused(lab):
    bench = lab().open(read_bench("bench.toml"), 1)
    with pytest.raises(labctl.Aborted), labctl.session(bench, "mine", {}, out="a.h5") as first:
        first.checkpoint({})
        bench.pulser.fire(PulseTrain("top", 5, 1e-3, count=6))
        raise labctl.Aborted
    with pytest.raises(Refused, match="6 pulses"), labctl.session(bench, "mine", {}, resume="a.h5"):
        pass
    with labctl.session(bench, "mine", {}, resume="a.h5", resumes_after_pulses=True) as second:
        assert second.resumed_bursts.tolist() == [[0, 6]]


def test_a_checkpoint_of_labctl_0_2_keeps_its_rows_and_its_budget(lab):
    """It was saved every two seconds, and no bursts were noted."""
    sample = lab(budget=40)
    sample.attempt(start("endurance", cycles=20, **ENDURANCE), "kill", 400)
    assert sample.pulses > 6
    parts = load_checkpoint(Path("data/first.h5"))
    parts["run"] = {key: parts["run"][key] for key in ("time", "rng")}
    parts["procedure"] |= {"cycles": 2, "failed": 0}
    save_checkpoint(Path("data/first.h5"), parts)
    assert sample.attempt(resume()).status == "finished"
    assert 30 < sample.pulses < 40.4
