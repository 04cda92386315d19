"""Instruments and roles that come from a plug-in alone."""

import subprocess
import sys
from pathlib import Path

import pytest

import labctl
from instruments.safety.role_specs import ROLES
from labctl.benches.bench_file import read_bench
from labctl.benches.driver_spec import DRIVERS
from labctl.benches.visa import visa_opener
from labctl.plugins import loading
from procedures.framework.procedure import PROCEDURES

EXAMPLES = Path(__file__).parents[3] / "examples"
PROBER = EXAMPLES / "own_prober.toml"


@pytest.fixture(autouse=True)
def plugins(monkeypatch):
    """The examples are loaded for one test only."""
    monkeypatch.setattr(loading, "LOADED", [])
    for catalogue in (DRIVERS, ROLES, PROCEDURES):
        monkeypatch.setattr(catalogue, "plugged_in", {})
    for name in ("labctl_plugin_0", "labctl_plugin_1"):
        monkeypatch.setitem(sys.modules, name, sys.modules.get(name, sys))
    labctl.load_plugin(EXAMPLES / "own_prober.py")
    labctl.load_plugin(EXAMPLES / "own_driver.py")


def test_a_procedure_steps_the_prober_with_its_options(rigged):
    bench, rig = rigged(PROBER)
    run = labctl.run("wafer-row", bench, dies=4, voltage="1 V")
    prober = rig.emulators["station"]
    assert (prober.die, prober.settings["SPE"], prober.damage) == ((3, 0), 25, 0)
    assert run.streams["dies"]["current"] == pytest.approx([1e-4] * 4, rel=0.01)
    assert "SIMPLE PROBER" in run.instruments["station"]
    with pytest.raises(labctl.Refused, match="no die 8,0"):
        labctl.run("wafer-row", bench, dies=9)
    assert prober.die == (3, 0)


def test_the_guard_refuses_to_move_a_biased_or_hot_sample(rigged):
    bench, rig = rigged(PROBER)
    prober, emulator = bench.role("prober"), rig.emulators["station"]
    bench.smu.bias(labctl.Bias("top", 0.5, 1e-3))
    with pytest.raises(labctl.Refused, match="only at 0 V, and 'top' is biased"):
        prober.step_to(1, 1)
    bench.smu.bias(labctl.Bias("top", 0, 1e-3))
    bench.thermal.settle(85)
    with pytest.raises(labctl.Refused, match="the sample is at 8"):
        prober.step_to(1, 1)
    assert emulator.die == (0, 0)
    bench.thermal.come_to_rest()
    prober.step_to(1, 1)
    assert (emulator.die, emulator.damage) == ((1, 1), 0)
    bench.smu.bias(labctl.Bias("top", 0, 1e-3))
    bench.instruments["station"].step_to(2, 1)  # past the guard
    assert emulator.damage == 2


def test_a_missing_role_is_named(sim_bench):
    with pytest.raises(labctl.Refused, match="needs a wafer prober"):
        labctl.run("wafer-row", sim_bench())
    with pytest.raises(labctl.Refused, match="Did you mean 'prober'"):
        sim_bench(PROBER).role("probe")


def test_the_tools_take_it(cli, sim_bench):
    assert "ok    station probes: in contact" in cli("doctor", "--bench", PROBER).out
    assert cli("run", "wafer-row", "--bench", PROBER, "--transcript", "--out", "a.h5").code == 0
    assert labctl.replay("a.h5").streams["dies"].rows == 3
    with pytest.raises(labctl.InstrumentError, match="GPIB0::28"):
        labctl.run("wafer-row", sim_bench(PROBER, fault="cut reply", instrument="station"))
    with pytest.raises(ValueError, match="needs `interlock_open`"):
        sim_bench(PROBER, fault="open interlock", instrument="station")
    words = ("--b1500", "GPIB0::1::INSTR", "--b1500", "GPIB0::2::INSTR")
    assert cli("init", *words, "--instrument", "simple-prober", "GPIB0::3::INSTR").code == 0
    assert list(read_bench("bench.toml").file.addresses()) == [
        "b1500",
        "b1500-2",
        "simple-prober-1",
    ]
    rehearsal = cli("run", "wafer-row", "--bench", "bench.toml", "--dry-run", "--json").json
    assert rehearsal["summary"]["expected_duration_s"] > 6


def test_the_guardian_stops_it(serving, eventually, bias):
    served = serving(PROBER)
    served.write_bench("served.toml")
    program = (
        f"import labctl, os; labctl.load_plugin({str(EXAMPLES / 'own_prober.py')!r})\n"
        "bench = labctl.open_bench('served.toml'); bench.smu.bias(labctl.Bias('top', 1, 1e-3))\n"
        "os._exit(0)"
    )
    circuit, stops = served.rig.circuit, []
    served.rig.emulators["station"].on("ABORt", lambda: stops.append(len(circuit.drives)))
    subprocess.run([sys.executable, "-c", program], check=True)
    eventually(lambda: len(stops) > 1)
    assert (bias(served), set(stops)) == (0, {0})
    eventually(lambda: not list(Path.home().glob("labctl-OUTPUTS-*")))


def test_two_units_of_a_registered_analyser(sim_bench):
    text = (EXAMPLES / "own_driver.toml").read_text().replace('"ground"', '{ smu = "return.1" }')
    table = '[instruments.return]\nmodel = "simple-smu"\naddress = "GPIB0::25::INSTR"\n'
    Path("two.toml").write_text(text + table)
    bench = sim_bench("two.toml")
    assert bench.smu.spot(labctl.Spot("top", 1, 1e-3)).current["top"] == pytest.approx(1e-4)
    with pytest.raises(labctl.Refused, match="cannot read a terminal that it holds"):
        bench.smu.spot(labctl.Spot("top", 1, 1e-3, also=("bottom",)))


def test_a_plug_in_wins_over_a_built_in_model(cli):
    class Mine(labctl.DriverSpec):
        model = "b2200"
        roles = ("matrix",)

        def open_session(self, visa_library):
            return f"a session of my own at {self.address}"

    spec = read_bench("sim:b1500:resistor")
    live = spec.file.model_copy(update={"simulated": False})
    assert visa_opener(live, spec.instruments())("matrix", "").endswith("own at GPIB0::22::INSTR")
    assert "'b2200' has no emulator" in cli("doctor", "--bench", "sim:b1500:resistor").err


def test_reading_a_bench_imports_no_driver():
    program = (
        "import sys; from labctl.benches.connect import read_bench\n"
        "read_bench('sim:b1500:resistor'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    families = ("b1500", "k4200", "scopes", "matrices", "temptronic")
    lower = [name for name in loaded if name.startswith(("instruments.", "simulated_backends."))]
    assert [name for name in lower if name.endswith(families)] == []
