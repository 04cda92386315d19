import csv
import io
import shutil
import time
from pathlib import Path

import pytest

import labctl
from labctl.benches.serving import serve
from labctl.campaigns.running import PlanOptions, resume_plan, run_plan
from labctl.plugins.procedures import find_procedure

GRID = """
bench = "sim:b1500:fe-diode"
seed = 4
devices = ["A1", "=HYPERLINK(1)"]
[[step]]
procedure = "pulse"
parameters = { reset_pulses = 0 }
grid = { set_pulses = [1, 2] }
"""


def plan(text):
    Path("plan.toml").write_text(text, encoding="utf-8")
    return "plan.toml"


def conductances(campaign):
    runs = (labctl.load(campaign.path.with_name(row["file"])) for row in campaign.summary["runs"])
    return [run.streams["pulse"]["conductance"].tolist() for run in runs]


def test_runs_share_their_device_and_end_in_one_table(cli):
    outcome = cli("plan", plan(GRID), "--out", "night", "--processes", "1")
    assert outcome.code == 0
    assert "SIMULATED" in outcome.out
    first, second, other, _ = conductances(labctl.load("night/plan.h5"))
    assert second[0] == pytest.approx(first[-1], rel=0.02, abs=0)
    assert other[0] < first[-1] / 5
    with Path("night/plan.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["set_pulses"] for row in rows] == ["1", "2", "1", "2"]
    assert float(rows[1]["highest_conductance_S"]) == max(second)
    assert not rows[2]["device"].startswith("=")
    assert cli("plan", "plan.toml", "--out", "night").code == 2


def test_processes_and_a_cluster_give_identical_results():
    from distributed import LocalCluster

    alone = conductances(run_plan(plan(GRID), out="alone"))
    assert (
        conductances(run_plan("plan.toml", out="pool", options=PlanOptions(processes=2))) == alone
    )
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1"}
    with LocalCluster(n_workers=1, dashboard_address="127.0.0.1:0", **options) as cluster:
        spread = run_plan(
            "plan.toml", out="dask", options=PlanOptions(scheduler=cluster.scheduler_address)
        )
    assert conductances(spread) == alone


@pytest.mark.parametrize(
    ("old", "new", "sentence"),
    [
        (
            "[1, 2] }",
            '[1, 2], set_amplitude = ["3 V", "30 V"] }',
            "Step 1 (pulse, set_pulses=1, set_amplitude=30 V)",
        ),
        ("reset_pulses", "reset_pulse", "Did you mean 'reset_pulses'"),
        ('"=HYPERLINK(1)"', '"A1"', "listed twice"),
        ('"A1"', '""', "at least 1 character"),
        ("reset_pulses = 0", 'bench = "sim:b1500:rram"', "one bench"),
        (
            "[[step]]",
            "cells = [1]\n[[step]]\nprocedure = 'iv'\ngrid.cell = [2]\n[[step]]",
            "Remove",
        ),
        ("seed = 4", 'temperatures = ["25 degC", "400 degC"]', "temperature=400"),
        ("[1, 2] }", f"{list(range(400))}, cycles = {list(range(400))} }}", "320,000 runs"),
        (
            "sim:b1500:fe-diode",
            (Path(__file__).parents[3] / "examples/benches/two-terminal.toml").as_posix(),
            "--bench",
        ),
    ],
    ids=[
        "voltage",
        "name",
        "device",
        "unnamed",
        "bench",
        "cell",
        "temperature",
        "size",
        "real bench",
    ],
)
def test_a_plan_is_checked_whole_before_it_starts(cli, tmp_path, old, new, sentence):
    outcome = cli("plan", plan(GRID.replace(old, new)))
    assert outcome.code == 2
    assert sentence in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["plan.toml"]


def test_only_pristine_cells_are_formed_and_dead_ones_are_skipped():
    steps = """
        bench = "sim:b1500:rram-pristine"
        step = [
            { procedure = "forming", when = "pristine", parameters = { points = 31, stop = "%s" } },
            { procedure = "forming", when = "pristine" },
            { procedure = "iv", when = "alive", parameters = { stop = "0.1 V", points = 3 } },
        ]
    """
    for stop, outcomes in (("-3 V", ["not pristine", "finished"]), ("-0.5 V", ["dead", "dead"])):
        rows = run_plan(plan(steps % stop), seed=1).summary["runs"]
        assert [row.get("reason", row["status"]) for row in rows] == ["finished", *outcomes]


def test_a_resumed_campaign_goes_on_with_the_same_device():
    def interrupt(row):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_plan(plan(GRID), out="night", options=PlanOptions(tell=interrupt))
    cut_off = labctl.load("night/plan.h5")
    assert (cut_off.status, cut_off.summary["finished"]) == ("aborted", 1)
    first, second, *_ = conductances(labctl.resume(cut_off.path))
    assert second[0] == pytest.approx(first[-1], rel=0.02, abs=0)
    assert len(list(Path("night").glob("0*.h5"))) == 4
    with pytest.raises(labctl.Refused, match="nothing to resume"):
        resume_plan(cut_off, None)


def test_manual_probing_asks_with_outputs_off_and_checks_contact(cli, monkeypatch):
    text = """devices = ["A1", "A2", "A3"]
        step = [{ procedure = "iv", parameters = { stop = 1, points = 3 } }]"""
    with serve("sim:b1500:resistor", seed=1) as served:
        served.write_bench(Path("served.toml"))
        wiring = served.rig.circuit.wiring

        class Operator(io.StringIO):
            """Misses A1 and lands at the retry, skips A2, and misses A3 for good."""

            moves = iter([(False, ""), (True, "retry"), (True, "skip"), (False, ""), (False, "s")])

            def readline(self):
                assert not served.rig.emulators["b1500"].outputs_on
                landed, answer = next(self.moves)
                wiring.update({"b1500.3": 0}) if landed else wiring.pop("b1500.3", 0)
                return answer + "\n"

        monkeypatch.setattr("sys.stdin", Operator())
        outcome = cli(
            "plan", plan(f'open_resistance = "1 Gohm"\n{text}'), "--bench", "served.toml", "--json"
        )
    rows = outcome.json["summary"]["runs"]
    assert [row["status"] for row in rows] == ["finished", "skipped", "skipped"]
    assert rows[0]["summary"]["resistance_ohm"] == pytest.approx(1e4, rel=0.005)
    assert outcome.err.count("as if open") == 2


@pytest.mark.parametrize(
    ("when", "ohms", "status"),
    [("pristine", 1e7, "skipped"), ("always", 1e7, "interrupted"), ("always", 1, "interrupted")],
)
def test_a_forming_that_was_cut_off_is_not_repeated(monkeypatch, when, ohms, status):
    """With 1 Ω, the formed cell still reads as pristine, as a volatile one would."""
    values = f"{{ points = 31, pristine_resistance = {ohms} }}"
    text = f'step = [{{ procedure = "forming", when = "{when}", parameters = {values} }}]'
    forming = find_procedure("forming")
    acquire = forming.acquire

    def form_and_stop(self):
        acquire(self)
        raise KeyboardInterrupt

    with serve("sim:b1500:rram-pristine", seed=1) as served:
        served.write_bench(Path("served.toml"))
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(forming, "acquire", form_and_stop)
            run_plan(plan(text), "served.toml", out="night")
        (row,) = resume_plan(labctl.load("night/plan.h5"), None).summary["runs"]
    assert (row["status"], len(list(Path("night").glob("*forming*.h5")))) == (status, 1)


def test_a_full_disk_stops_the_campaign_so_that_it_can_be_resumed(monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(labctl.LabctlError, match="has stopped"):
        full = shutil.disk_usage(".")._replace(free=2**20)
        fill = PlanOptions(tell=lambda row: patched.setattr("shutil.disk_usage", lambda path: full))
        run_plan(plan(GRID), out="night", options=fill)
    assert resume_plan(labctl.load("night/plan.h5"), None).summary["finished"] == 4


def test_a_cell_named_by_a_step_is_the_one_that_its_condition_reads(monkeypatch):
    read = []
    monkeypatch.setattr("labctl.campaigns.jobs.resistance_of", lambda _, c: read.append(c) or 0)
    text = """bench = "sim:b1500-crossbar:fe-diode"
        step = [{ procedure = "iv", when = "alive", grid = { cell = [1, "0,2"] } }]"""
    assert run_plan(plan(text)).summary["skipped"] == 2
    assert read == [1, 2]


def test_the_table_keeps_settings_apart_from_results_of_the_same_name():
    text = """bench = "sim:array:fe-diode"
        step = [{ procedure = "program", grid = { method = ["ispp"], cells = ["4"] } }]"""
    run_plan(plan(text), out="night")
    with Path("night/plan.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert (row["method_setting"], row["cells_setting"], row["cells"]) == ("ispp", "4", "4")


def test_workers_end_with_a_campaign_that_is_killed(spawn):
    endless = GRID.replace("[1, 2]", str([1] * 300))
    campaign = spawn("plan", plan(endless), "--out", "night", "--processes", "2")
    while not list(Path("night").glob("0*.h5")):
        assert campaign.poll() is None
        time.sleep(0.05)
    campaign.kill()
    campaign.communicate()  # its pipes stay open for as long as a worker lives
    assert len(list(Path("night").glob("0*.h5"))) < 100
