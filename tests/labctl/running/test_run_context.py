"""Each run has its own stop flag, leave to form, pulse counts and random numbers."""

import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import labctl
from labctl import Aborted, Bias, PulseTrain, Refused

RESISTOR = "sim:b1500:resistor"


@pytest.fixture
def bench():
    with labctl.open_bench(RESISTOR, seed=1) as opened:
        yield opened


def test_a_session_can_be_stopped_after_a_run_inside_it(bench):
    stop = threading.Event()
    with pytest.raises(Aborted), labctl.session(bench, "outer", {}, stop=stop):
        labctl.run("iv", bench, stop=1, points=3)
        stop.set()
        bench.smu.bias(Bias("top", 1, 1e-3))
    assert labctl.run("iv", bench, stop=1, points=3).status == "finished"


def test_ctrl_c_stops_a_session_after_a_run_inside_it(bench):
    with pytest.raises(KeyboardInterrupt), labctl.session(bench, "outer", {}, out="outer.h5"):
        labctl.run("iv", bench, stop=1, points=3)
        signal.raise_signal(signal.SIGINT)
        time.sleep(60)
        pytest.fail("the session went on")
    assert labctl.load("outer.h5").status == "aborted"


def test_a_run_inside_a_session_spends_its_budget_and_gets_no_leave_to_form():
    Path("few.toml").write_text('extends = "rram"\ndevice = { pulse_budget = 10 }')
    pulses = {"set_pulses": 3, "reset_pulses": 3}
    with labctl.open_bench("sim:b1500:few.toml", seed=1) as bench:
        with labctl.session(bench, "outer", {}, may_form=True):
            labctl.run("pulse", bench, **pulses)
            with pytest.raises(Refused, match="11 pulses"):
                bench.pulser.fire(PulseTrain("top", 1, 1e-6, count=5))
            with pytest.raises(Refused, match="outside"):
                labctl.run("iv", bench, stop=-3, compliance=1e-5)
            bench.smu.bias(Bias("top", -3, 1e-5))
        assert labctl.run("pulse", bench, **pulses).status == "finished"


class Drawing(labctl.Procedure):
    name = "test-drawing"
    cut = False

    def acquire(self):
        self.summary["drawn"] = self.bench.new_rng().random()
        self.checkpoint()
        if self.cut:
            raise Aborted


def test_a_run_that_was_not_the_first_on_its_bench_resumes_with_its_own_numbers(bench, monkeypatch):
    first = labctl.run(Drawing, bench)
    monkeypatch.setattr(Drawing, "cut", True)
    second = labctl.run(Drawing, bench)
    monkeypatch.setattr(Drawing, "cut", False)
    drawn = [run.summary["drawn"] for run in (first, second, labctl.resume(second.path))]
    assert drawn[0] != drawn[1] == drawn[2]


def test_a_sessions_checkpoint_is_read_back(bench):
    with pytest.raises(Aborted), labctl.session(bench, "mine", {}, out="a.h5") as first:
        assert first.resumed == {}
        first.checkpoint({"step": 7})
        raise Aborted
    with (
        labctl.open_bench(RESISTOR, seed=1) as again,
        labctl.session(again, "mine", {}, resume="a.h5") as second,
    ):
        assert second.resumed["step"] == 7
    assert Path(labctl.load(second.path).parent).name == "a.h5"


def test_a_plug_in_wins_over_a_built_in_procedure_and_says_so():
    Path("mine.py").write_text(
        "import labctl\n"
        "class Mine(labctl.Procedure):\n"
        "    name = 'forming'\n"
        "    def acquire(self):\n"
        "        from labctl.plugins.procedures import title_of\n"
        "        self.summary['title'] = title_of(type(self))\n"
    )
    words = "run", "forming", "--plugin", "mine.py", "--bench", RESISTOR, "--json"
    done = subprocess.run([sys.executable, "-m", "labctl", *words], capture_output=True, check=True)
    run = labctl.load(json.loads(done.stdout)["file"])
    assert (run.cost["reads"], Path(run.summary["plugin"]).name) == (0, "mine.py")
    assert "mine.py, not the built-in one" in run.summary["title"]
    assert run.summary["title"] in run.log
