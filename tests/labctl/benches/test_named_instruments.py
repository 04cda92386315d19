"""Benches of named instruments, whose terminals mix their sources."""

import itertools
import pickle
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import labctl
from instruments.core.requests import ImpedanceSweep, SweepPulse
from labctl import Bias, PulseTrain, Refused, Sampling, Spot, Status, Sweep, Waveform
from labctl.benches.bench_file import read_bench, stored_bench
from labctl.benches.guardian.rescue import rescue

PAIRS = list(itertools.product(["b1500", "k4200"], repeat=2))
ACROSS = 'top = { smu = "a.1" }\nbottom = { smu = "b.1" }'
GATED = 'drain = { smu = "b.1" }\nsource = { smu = "b.2" }\ngate = { smu = "a.1" }'
PULSES = '[pulses]\nvoltage_limit = "5 V"\nunlimited_current = true\n'
MATRIX = '[matrix]\nmodel = "b2200"\naddress = "GPIB0::22::INSTR"\n'
THERMAL = 'model = "temptronic"\naddress = "GPIB0::9::INSTR"\nrange = [20, 85]\n'


def two(models=("b1500", "k4200"), terminals=ACROSS, device="resistor", more=""):
    tables = (
        f'[instruments.{name}]\nmodel = "{model}"\naddress = "GPIB0::{n}::INSTR"\n'
        for n, (name, model) in enumerate(zip("ab", models, strict=True), 1)
    )
    Path("two.toml").write_text(
        f'simulated = true\nsimulation.device = "{device}"\n{more}{"".join(tables)}'
        f"[terminals]\n{terminals}\n"
    )
    return "two.toml"


def joined(blocks, terminal):
    blocks = list(blocks)
    columns = ((b.time, b.voltage, b.current[terminal], b.status) for b in blocks)
    return [np.concatenate(column) for column in zip(*columns, strict=True)]


def changes_of(rig):
    """Logs each new level on a node of the circuit. None is off."""
    log, levels, drive = [], {}, rig.circuit.drive

    def logged(port, setting):
        level = setting and setting.voltage
        if port in rig.circuit.wiring and levels.get(port) != level:
            levels[port] = level
            log.append((rig.circuit.wiring[port], level))
        drive(port, setting)

    rig.circuit.drive = logged
    return log


@pytest.mark.parametrize("models", PAIRS, ids="+".join)
def test_ohms_law_holds_at_both_ends(rigged, models):
    bench, rig = rigged(two(models))
    with bench:
        assert list(bench.instruments) == ["a", "b"]
        for driven, other in ("top", "bottom"), ("top", "top"):
            also = (other,) * (other != driven)
            for blocks in (
                [bench.smu.spot(Spot(driven, 0.5, 1e-3, also=also))],
                bench.smu.sweep(Sweep(driven, 0.2, 1, 3, 1e-3, double=True, also=also)),
                bench.smu.sample(Sampling(driven, 0.5, 1e-3, 0.1, 3, also=also)),
            ):
                _, volts, amperes, status = joined(blocks, other)
                assert amperes == pytest.approx(volts / (-1e4 if also else 1e4), rel=0.01)
                assert not status.any()
                assert not any(drive.voltage for drive in rig.circuit.drives.values())
    assert not rig.circuit.drives


def test_the_other_current_is_read_from_the_other_instrument(rigged):
    bench, rig = rigged(two())
    del rig.circuit.wiring["b/k4200.smu1"]  # its probe has lifted, and a short takes its place
    rig.circuit.wiring["short"] = 1
    rig.circuit.drive("short", labctl.Drive(0.0))
    currents = bench.smu.spot(Spot("top", 1, 1e-3, also=("bottom",))).current
    assert currents["top"] == pytest.approx(1e-4, rel=0.01)
    assert abs(currents["bottom"]) < 1e-9


def test_samples_keep_their_interval_or_are_flagged(sim_bench):
    bench = sim_bench(two())
    request = Sampling("top", 0.5, 1e-3, 0.2, 4, also=("bottom",))
    time, *_ = joined(bench.smu.sample(request), "top")
    assert np.diff(time) == pytest.approx(0.2, abs=0.01)
    status = []
    for block in bench.smu.sample(request):
        status.append(block.status[0])
        bench.clock.wait(1.0 * (len(status) == 2))
    assert status == [0, 0, Status.GAP, 0]


@pytest.mark.parametrize("models", PAIRS[1:3], ids="+".join)
def test_an_unrecorded_terminals_compliance_is_flagged_and_stops_a_sweep(sim_bench, models):
    bench = sim_bench(two(models))
    bench.smu.bias(Bias("bottom", 0, 35e-6))
    sweep = Sweep("top", 0, 1, 11, 1e-3, stop_on_compliance=True)
    _, volts, _, status = joined(bench.smu.sweep(sweep), "top")
    assert (volts[-1], list(status)) == (0.4, [0, 0, 0, 0, Status.OTHER_COMPLIANCE])


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (Sampling("top", 0.5, 1e-3, 0.01, 3, also=("bottom",)), "at least 80 ms"),
        (Sweep("top", 0, 1, 3, 1e-3, also=("bottom",), pulse=SweepPulse(1e-3, 0.1)), "too short"),
        (Waveform((0, 1e-6, 2e-6), {"top": (0, 1, 0), "bottom": (0, 0, 0)}), "pulse in step"),
    ],
)
def test_what_needs_a_shared_trigger_is_refused_beforehand(sim_bench, request_, cause):
    terminals = 'top = { smu = "a.3", pulser = "a.101", selector = 0 }\n'
    terminals += 'bottom = { smu = "b.1", pulser = "b.1" }'
    with pytest.raises(Refused, match=cause):
        sim_bench(two(terminals=terminals, more=PULSES)).check([request_])


@pytest.mark.parametrize("models", PAIRS[1:3], ids="+".join)
def test_the_gate_is_steady_and_goes_off_last_and_relays_after_it(rigged, models):
    bench, rig = rigged(two(models, GATED, "transistor", MATRIX))
    log = changes_of(rig)
    bench.matrix.connect({1: 1})
    rig.emulators["matrix"].on_change = lambda closed: log.append("relays")
    bench.smu.bias(Bias("gate", 1, 1e-5))
    list(bench.smu.sweep(Sweep("drain", 0.1, 0.5, 3, 1e-4, also=("gate",))))
    bench.smu.bias(Bias("drain", 0.5, 1e-4))
    assert [level for node, level in log if node == 2] == [0, 1]
    bench.close()
    assert log.index((0, None)) < log.index((2, 0), 3) < log.index((2, None)) == len(log) - 2
    assert log[-1] == "relays"


def test_the_guardian_keeps_that_order(serving):
    served = serving(two(terminals=GATED, device="transistor", more=MATRIX))
    spec, log = read_bench(served.write_bench("served.toml")), changes_of(served.rig)
    with served.station.turn():
        served.rig.emulators["a"].write(b"CN 1;DV 1,0,1,1e-5\n")
        served.rig.emulators["b"].write(b"US;DV1,0,0.5,1e-4\n")
        served.rig.emulators["matrix"].move({(1, 1)})
        served.rig.emulators["matrix"].on_change = lambda closed: log.append("relays")
    del log[:]
    locks = {address: ExitStack() for address in served.addresses.values()}
    rescue(spec.file, spec.instruments(), True, locks, {})
    assert [each for each in log if each[1] != 0] == [(0, None), (2, None), "relays"]


@pytest.mark.parametrize("silent", ["a", "b"])
def test_one_silent_instrument_leaves_the_other_off(sim_bench, silent):
    bench = sim_bench(two(), fault="unplugged", after=25, instrument=silent)
    with pytest.raises(labctl.OutputsUnknown) as failure:
        list(bench.smu.sweep(Sweep("top", 0, 1, 50, 1e-3, also=("bottom",))))
    assert [name for name in "ab" if f" {name}: " in str(failure.value)] == [silent]


def test_a_borrowed_terminal_is_given_back_before_another_instrument_reads(rigged):
    terminals = 'drain = { smu = "a.1" }\nsource = { smu = "b.2", pulser = "b.2", cmu = "b.low" }\n'
    terminals += 'gate = { smu = "b.1", pulser = "b.1", cmu = "b.high" }'
    bench, rig = rigged(two(terminals=terminals, device="transistor", more=PULSES))
    for borrow in (
        lambda: bench.pulser.fire(PulseTrain("gate", 1, 1e-3)),
        lambda: list(bench.impedance.measure(ImpedanceSweep("gate", (1e3,)))),
    ):
        bench.smu.bias(Bias("gate", 0.5, 1e-5))
        borrow()
        bench.smu.bias(Bias("drain", 0.1, 1e-5))
        on = {port: drive.voltage for port, drive in rig.circuit.drives.items()}
        assert on == {"b1500.1": 0.1, "b/k4200.smu1": 0, "b/k4200.smu2": 0}


def test_a_second_pulse_unit_records_the_device(sim_bench):
    terminals = 'top = { smu = "a.1" }\nbottom = { pulser = "b.1", smu = "b.1" }'
    limits = "".join(
        f"limits.{n} = {{ voltage = [-2, 2], current = 0.1 }}\n" for n in ("top", "bottom")
    )
    bench = sim_bench(two(("k4200", "k4200"), terminals, more=f"{PULSES}[device]\n{limits}"))
    shape = Waveform((0, 1e-5, 9e-5, 1e-4), {"bottom": (0, 1, 1, 0)}, current_range=1e-3)
    amperes = joined(bench.digitiser.capture(shape), "bottom")[2]
    assert np.median(amperes) == pytest.approx(1e-4, rel=0.02)


def test_a_mixed_bench_is_examined_served_and_replayed(cli, serving):
    bench = two(("k4200", "k4200"), GATED, "transistor")
    assert cli("doctor", "--bench", bench).out.count(" identity: ") == 2
    served = serving(bench).write_bench("served.toml")
    with labctl.open_bench(served, transcript=True) as opened:
        run = labctl.run("iv", opened, stop="0.5 V", points=3, bias="gate=1V")
    assert list(run.instruments) == ["b", "a"]
    replayed = labctl.replay(run.path).streams["iv"]
    assert np.array_equal(replayed["gate_current"], run.streams["iv"]["gate_current"])


def test_a_replayed_soak_ends_at_the_recorded_poll():
    with labctl.open_bench("sim:k4200:resistor", 1, transcript=True) as bench:
        run = labctl.run("iv", bench, points=3, temperature=40)
    assert labctl.replay(run.path).streams["iv"].rows == run.streams["iv"].rows


def test_short_tables_are_the_instruments_of_those_names():
    short = Path(__file__).parents[3] / "data/benches/b1500.toml"
    text = short.read_text("utf-8") + '[simulation]\ndevice = "Resistor"\n'
    Path("short.toml").write_text(text)
    for name in ("analyser", "matrix"):
        text = text.replace(f"[{name}]", f"[instruments.{name}]")
    text = text.replace("smu = 3", 'smu = "analyser.3"').replace("smu = 4", 'smu = "b1500.4"')
    Path("long.toml").write_text(text)
    first, second = (
        labctl.run("iv", name, seed=1, points=5) for name in ("short.toml", "long.toml")
    )
    assert list(second.instruments) == ["b1500", "scope", "matrix", "thermal"]
    assert np.array_equal(first.streams["iv"]["current"], second.streams["iv"]["current"])
    assert pickle.loads(pickle.dumps(spec := read_bench("long.toml"))) == spec


@pytest.mark.parametrize(
    ("terminals", "more", "cause"),
    [
        ('top = { smu = 1 }\nbottom = "ground"', "", 'as in smu = "a.1"'),
        ('top = { smu = "c.1" }', "", "no source 'c'"),
        ('top = { smu = "matrix.1" }', MATRIX, "no source 'matrix'"),
        ('top = { smu = "a.one" }', "", "terminals.top.smu"),
        ('top = { smu = "a.1", pulser = "b.1" }', "", "drive each other"),
        ('top = { smu = "a.1" }\nbottom = { smu = "a.1" }', "", "more than one terminal"),
        ('top = { cmu = "a.high" }\nbottom = { cmu = "b.low" }', "", "different instruments"),
        (ACROSS, MATRIX + MATRIX.replace("[", "[instruments."), "two instruments are called"),
        (ACROSS, f"[thermal]\n{THERMAL}[instruments.oven]\n{THERMAL}", "both the thermal"),
        (ACROSS, f"[scope]\n{THERMAL}", "no scope 'temptronic'"),
        (ACROSS, f"[instruments.oven]\n{THERMAL}colour = 1\n", "instruments.oven.colour is not"),
        (ACROSS, '[instruments.c]\nmodel = "k420"\n', "Did you mean 'k4200'"),
        (ACROSS, f'[instruments."c.d"]\n{THERMAL}', "cannot name an instrument"),
        (ACROSS, 'simulation.clarus = "1.12"\n', "clarus is not a known"),
        (ACROSS, f'[thermal]\n{THERMAL}soak = "10m"\n', "thermal.soak: .* ms or min"),
    ],
)
def test_a_slip_in_the_file_is_named(terminals, more, cause):
    with pytest.raises(Refused, match=cause):
        read_bench(two(terminals=terminals, more=more))


@pytest.mark.parametrize(("soak", "seconds"), [("10 min", 600), ("10ms", 0.01), ("10m", 0.01)])
def test_a_stored_soak_means_what_it_meant(soak, seconds):
    profile = read_bench(two()).layout.profile.model_dump()
    text = Path(two(more=f'[thermal]\n{THERMAL}soak = "{soak}"\n')).read_text()
    assert stored_bench("two.toml", text, profile).file.units()["thermal"].soak == seconds
