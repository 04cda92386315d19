import numpy as np
import pytest

import labctl
from labctl import Refused

DIODE, PAD = "sim:b1500:fe-diode", "sim:k4200:fe-diode-pad"


def test_pulse_reads_after_each_burst_and_steps_amplitude_and_width(measure):
    run = measure(
        "pulse",
        set_pulses=14,
        set_amplitude=3.2,
        set_last_amplitude=3.6,
        reset_pulses=9,
        reset_last_width="4 us",
        pulses_per_read=3,
        gap="5 us",
        settle="2 s",
    )
    rows = run.streams["pulse"]
    assert rows["pulse"].tolist() == [0, 3, 6, 9, 12, 14, 17, 20, 23]
    assert rows["amplitude"] == pytest.approx([0, 3.2, 3.3, 3.4, 3.5, 3.6, -3.5, -3.5, -3.5])
    assert rows["width"][-3:] == pytest.approx([1e-6, 2e-6, 4e-6])
    assert np.sign(np.diff(rows["conductance"])).tolist() == [1] * 5 + [-1] * 3
    assert np.diff(rows["time"]).min() > 2
    assert run.cost["pulses"] == 23


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("pulse", {"set_last_amplitude": 7}, "outside the device's limits"),
        ("pulse", {"set_last_amplitude": -1}, "through 0 V"),
        ("pulse", {"reset_last_width": "10 ns"}, "pulse width"),
        ("pulse", {"set_pulses": 0, "reset_pulses": 0}, "both 0"),
        ("pulse-iv", {"shape": "single", "reset_amplitude": -2}, "no second half"),
        ("pulse-iv", {"sense": "during"}, "no digitiser.*500 µs"),
        ("pulse-iv", {"stop": 2, "start": -1}, "one sign"),
        ("pulse-iv", {"reset_amplitude": -7}, "outside the device's limits"),
        ("pund", {}, "4225-PMU"),
        ("endurance", {"mode": "dc", "reset_voltage": 3}, "opposite sign"),
        ("endurance", {"set_compliance": "1 uA"}, "Give mode=dc"),
        ("forming", {"stop": 0, "compliance": "1 uA"}, "cannot form"),
        ("retention", {"first": "2 h"}, "before duration"),
        ("retention", {"state": "set", "target": "60 pS"}, "go together"),
        ("retention", {"pulses": 3}, "direction"),
        ("retention", {"target": "1 nS"}, "outside the device's range"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_applied(name, values, reason):
    with labctl.open_bench(DIODE, seed=1) as bench:
        with pytest.raises(Refused, match=reason):
            labctl.run(name, bench, **values)
        assert (bench.cost.pulses, bench.cost.reads) == (0, 0)


@pytest.mark.parametrize(
    ("instrument", "width", "seconds"), [("b1500", "1 ms", 1e-3), ("k4200", "20 us", 2e-5)]
)
def test_pulse_iv_of_a_resistor_follows_ohms_law(measure, instrument, width, seconds):
    values = {"stop": 2, "points": 4, "width": width, "current_range": "1 mA", "sense": "during"}
    run = measure("pulse-iv", f"sim:{instrument}:resistor", **values)
    rows = run.streams["pulses"]
    assert rows["voltage"] == pytest.approx([0.5, 1, 1.5, 2], rel=0.02)
    assert rows["current"] == pytest.approx(rows["amplitude"] / 1e4, rel=0.03)
    assert not rows["status"].any()
    assert run.summary["largest_pulse_energy_J"] == pytest.approx(4 / 1e4 * seconds, rel=0.03)


def test_pulses_that_end_before_the_range_settles_are_only_read_afterwards():
    with labctl.open_bench("sim:k4200:fe-diode", seed=1) as bench:
        assert labctl.make_procedure("pulse-iv", bench).sense == "after"
        assert labctl.make_procedure("pulse-iv", bench, width="100 us").sense == "both"
        with pytest.raises(Refused, match="15 µs to settle"):
            labctl.run("pulse-iv", bench, sense="during")


def test_each_polarity_of_pulse_iv_has_the_devices_own_compliance():
    with labctl.open_bench("sim:b1500:rram", seed=1) as bench:
        series = labctl.make_procedure("pulse-iv", bench, width="1 ms", points=2, sense="during")
        assert {(each.stop > 0, each.compliance) for each in series.plan()} == {
            (False, 300e-6),
            (True, 2e-3),
        }


@pytest.mark.parametrize(
    ("name", "values", "column"),
    [
        ("pulse", {"set_pulses": 1, "reset_pulses": 0}, "conductance"),
        ("endurance", {"cycles": 1, "set_width": "90 ms"}, "on_conductance"),
    ],
)
def test_a_transistor_is_read_once_its_short_term_response_has_faded(measure, name, values, column):
    rows = measure(name, "sim:b1500:transistor", **values).streams[name]
    assert 0.05e-6 < rows[column][-1] < 1e-6  # straight after the pulse it is over 20 µS


def test_pulse_iv_with_no_pulse_generator_says_how_wide_an_smus_pulse_must_be(measure, tmp_path):
    (tmp_path / "smus.toml").write_text(
        'simulated = true\nsimulation.device = "rram"\n'
        'analyser = { model = "b1500", address = "GPIB0::17::INSTR" }\n'
        "terminals = { top = { smu = 3 }, bottom = { smu = 4 } }\n"
    )
    with pytest.raises(Refused, match=r"an SMU makes the pulses.*500 µs"):
        measure("pulse-iv", "smus.toml")


def test_longer_pulses_switch_at_a_lower_amplitude(measure):
    short, long = (
        measure("pulse-iv", start=2, stop=4, points=9, width=width) for width in ("10 us", "10 ms")
    )
    assert list(short.streams) == ["reads"]  # too short for the SMU to measure during them
    assert set(long.streams) == {"pulses", "reads"}
    assert 2.2 < long.summary["set_amplitude_V"] < short.summary["set_amplitude_V"] - 0.5


def test_a_loop_shows_tunnelling_when_off_and_schottky_emission_when_on(measure):
    run = measure("iv", stop=3, shape="double", points=61, integration="20 ms")
    off = labctl.analyse(run, "conduction")
    on = labctl.analyse(run, "conduction", branch="back", thickness="10 nm")
    assert (off["mechanism"], on["mechanism"]) == ("tat", "schottky")
    assert min(off["tat"]["r_squared"], on["schottky"]["r_squared"]) >= 0.98
    assert on["schottky"]["optical_permittivity"] == pytest.approx(5.5, rel=0.02)


def test_pund_at_default_heights_bounds_the_charge_whatever_the_solvers_step(rigged):
    found = []
    for resolution in (0.01, 0.005):
        bench, rig = rigged(PAD)
        rig.circuit.resolution = resolution
        with bench:
            values = {"width": "100 us", "samples": 400, "negative_shares": 1}
            summary = labctl.run("pund", bench, **values).summary
        found.append(summary["switched_charge_at_most_C"] / 2e-10)  # in µC/cm²
    assert found[0] == pytest.approx(18, rel=0.15)  # a tenth of 20 µC/cm² is pinned as made
    assert found[1] == pytest.approx(found[0], rel=0.01)
    assert "leakage" in summary["positive_pulses"]
    assert "upper bound" in summary["switched_charge_note"]


def test_at_one_height_the_pads_leakage_leaves_only_a_bound_on_its_polarisation(measure):
    summary = measure("pund", PAD, negative_shares=1).summary
    assert 18 < summary["remanent_polarisation_at_most_uC_per_cm2"] < 20
    assert "depends on the state" in summary["remanent_polarisation"]


def test_pund_too_short_to_switch_the_pad_gives_no_polarisation(measure):
    summary = measure("pund", PAD, width="50 us").summary
    assert "still switching" in summary["remanent_polarisation"]


def test_the_pads_capacitance_adds_nothing_to_the_energy_of_short_pulses(measure):
    run = measure("pulse-iv", PAD, start=3, stop=3.5, points=2, sense="during")
    assert run.summary["total_pulse_energy_J"] / run.cost["energy_J"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("name", ["pund", "pulse-iv"])
def test_short_pulses_keep_their_edges_on_the_timing_grid(name):
    values = {"sense": "during"} if name == "pulse-iv" else {"samples": 20}
    with labctl.open_bench(PAD, seed=1) as bench:
        for gap in ("1050 ns", "1250 ns", "1350 ns"):
            series = labctl.make_procedure(name, bench, width="500 ns", gap=gap, **values)
            assert series.check().highest == 3.5


def test_the_bound_is_tight_for_a_diode_that_blocks_perfectly(measure, tmp_path):
    preset = 'extends = "fe-diode-pad"\ndescription = ""\nparameters = { rectification = 1e9 }'
    (tmp_path / "tight.toml").write_text(preset, encoding="utf-8")
    summary = measure("pund", "sim:k4200:tight.toml", samples=10_000, negative_shares=1).summary
    assert summary["remanent_polarisation_at_most_uC_per_cm2"] == pytest.approx(18, rel=0.025)


@pytest.mark.parametrize(("device", "amplitude"), [("resistor", 1), ("rram", None)])
def test_pund_of_a_conductor_gives_no_polarisation(measure, device, amplitude):
    summary = measure("pund", f"sim:k4200:{device}", amplitude=amplitude, samples=100).summary
    assert "switched_charge_C" not in summary
    assert "negative_pulses" in summary


def test_ten_hot_hours_of_retention_with_no_bias_between_reads(measure):
    run = measure("retention", state="set", duration="10 h", points=21, temperature=125)
    rows = run.streams["retention"]
    assert rows["time"] == pytest.approx(np.geomspace(1, 36000, 21), abs=0.1)
    assert rows["conductance"][-1] / rows["conductance"][:5].mean() == pytest.approx(
        0.967, abs=0.012
    )
    assert run.cost["energy_J"] < 1e-3 * 1.5 * rows["current"][0] * 36000


@pytest.mark.parametrize(
    ("instrument", "values", "low", "high"),
    [
        ("b1500", {}, 0, 3),
        ("b1500", {"target": "115 pS"}, 107, 123),
        ("k4200", {"state": "set", "pulses": 32}, 200, 400),
    ],
)
def test_retention_programs_its_state_first(measure, instrument, values, low, high):
    bench = f"sim:{instrument}:fe-diode"
    run = measure("retention", bench, duration=50, first=10, points=5, spacing="linear", **values)
    rows = run.streams["retention"]
    assert rows["time"] == pytest.approx([10, 20, 30, 40, 50], abs=0.5)
    assert low < rows["conductance"].mean() * 1e12 < high


def test_retention_verifies_the_lasting_state_of_a_transistor(measure):
    run = measure("retention", "sim:b1500:transistor", target="1 uS", duration=100, points=2)
    assert run.streams["retention"]["conductance"] == pytest.approx(1e-6, abs=0.1e-6)


def test_retention_programs_the_chosen_cell_of_an_array_and_no_other():
    with labctl.open_bench("sim:b1500-crossbar:fe-diode", seed=1) as bench:
        run = labctl.run("retention", bench, cell="1,2", target="60 pS", duration=2, points=2)
        assert bench.array.read([0]).conductance < 5e-12
    assert run.streams["retention"]["conductance"] * 1e12 == pytest.approx(60, abs=8)


def test_the_plan_of_an_array_job_holds_its_read():
    with labctl.open_bench("sim:b1500:rram", seed=1) as bench:
        assert labctl.make_procedure("pulse-cells", bench).check().highest == 0.2


def test_retention_resumes_with_its_time_and_records_the_gap(stopped):
    values = {"duration": 1000, "first": 100, "points": 10, "spacing": "linear"}

    def after_three_reads():
        with labctl.open_bench(DIODE, seed=1) as bench:
            values.update(state="set", pulses=8)
            return stopped("retention", bench, lambda share: share >= 0.3, **values)

    parent = after_three_reads()
    assert parent.status == "aborted"
    whole = labctl.resume(after_three_reads().path).streams["retention"]
    assert whole["time"] == pytest.approx(np.arange(100, 1001, 100), abs=0.5)

    run = labctl.resume(parent.path, stopped_for=350)
    rows = run.streams["retention"]
    assert rows["time"] == pytest.approx([100, 200, 300, 650, 700, 800, 900, 1000], abs=0.5)
    assert rows["gap"].tolist() == [0, 0, 0, 350, 0, 0, 0, 0]
    assert rows["conductance"][:3].tolist() == parent.streams["retention"]["conductance"].tolist()
    assert np.ptp(rows["conductance"]) < 0.05 * rows["conductance"].mean()
    assert (run.summary["stopped_for_s"], run.cost["pulses"]) == (350, 0)
