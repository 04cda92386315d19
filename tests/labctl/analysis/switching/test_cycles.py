import numpy as np
import pytest
from pytest import approx
from scipy import stats

import labctl
from instruments.core.roles import Status
from labctl.analysis.core.distributions import fit_weibull, kaplan_meier, spread_of
from labctl.analysis.switching.cycles import CYCLE_UNITS, switching_cycles
from labctl.analysis.switching.medians import median_of
from labctl.analysis.switching.reads import Unread

OUT = np.linspace(0, 2, 101)
THERE_AND_BACK = np.concatenate([OUT, OUT[::-1]])
LOOP = np.concatenate([THERE_AND_BACK, -THERE_AND_BACK])


def relay(voltage, turns_on, turns_off, on=2e3, off=1e5, limit=np.inf):
    """The current of an ideal two-state resistor."""
    closed, current = False, []
    for volts in voltage:
        closed = not turns_off(volts) if closed else turns_on(volts)
        current.append(volts / (on if closed else off))
    return np.clip(current, -limit, limit)


def bipolar(voltage, set_at=1.09, reset_at=-0.79, **values):
    return relay(voltage, lambda v: v > set_at, lambda v: v < reset_at, **values)


@pytest.mark.parametrize("polarity", [1, -1])
@pytest.mark.parametrize("stored", [np.positive, np.negative, np.abs])
def test_unmarked_cycles_of_either_polarity_and_any_sign_of_current(polarity, stored):
    set_at = [0.89, 1.09, 1.29]
    current = np.concatenate([bipolar(LOOP, each, limit=6e-4) for each in set_at])
    cycles = switching_cycles(polarity * np.tile(LOOP, 3), stored(polarity * current))
    assert [polarity * each.set_voltage for each in cycles] == approx([0.9, 1.1, 1.3])
    for each in cycles:
        assert each.mode == "bipolar"
        assert (each.reset_peak_voltage, each.reset_drop_voltage) == approx(
            (-0.78 * polarity, -0.8 * polarity)
        )
        assert (each.on_resistance, each.off_resistance, each.on_off_ratio) == approx(
            (2e3, 1e5, 50)
        )


def test_noise_on_a_measured_voltage_makes_no_extra_cycles():
    rng, voltage = np.random.default_rng(0), np.tile(LOOP, 10)
    current = bipolar(voltage) + rng.normal(0, 1e-7, voltage.size)
    cycles = switching_cycles(voltage + rng.normal(0, 0.01, voltage.size), current)
    assert [each.set_voltage for each in cycles] == approx([1.1] * 10, abs=0.03)


def test_repeated_one_way_sweeps_have_no_ratio():
    cycles = switching_cycles(np.tile(OUT, 2), np.tile(bipolar(OUT), 2))
    assert [(each.mode, each.set_voltage) for each in cycles] == [("set only", approx(1.1))] * 2
    assert cycles[1].off_resistance == approx(1e5)
    assert np.isnan(cycles[1].on_off_ratio)


def test_a_threshold_switch_has_a_hold_voltage():
    current = relay(LOOP, lambda v: v > 1.09, lambda v: v < 0.31)
    (cycle,) = switching_cycles(LOOP, current)
    assert (cycle.mode, cycle.set_voltage, cycle.hold_voltage) == approx(("threshold", 1.1, 0.3))


def test_a_state_that_is_lost_at_zero_volts_is_threshold_switching_and_one_that_stays_is_not():
    lost, kept = (switching_cycles(LOOP, bipolar(LOOP, reset_at=v))[0] for v in (0, -9))
    assert (lost.mode, kept.mode) == ("threshold", "no reset")


def test_gradual_switching_has_a_ratio_and_no_set_voltage():
    state = np.cumsum(LOOP**3) / np.sum(THERE_AND_BACK**3)
    (cycle,) = switching_cycles(LOOP, LOOP * (1e-5 + 4e-5 * state))
    assert (cycle.mode, cycle.on_off_ratio) == ("bipolar", approx(5, rel=0.01))
    assert np.isnan(cycle.set_voltage)


def test_a_much_higher_first_set_is_the_forming():
    current = np.concatenate([bipolar(LOOP, each) for each in (1.89, 0.89, 0.99)])
    first, second, _ = switching_cycles(np.tile(LOOP, 3), current)
    assert (first.forming_voltage, second.set_voltage) == approx((1.9, 0.9))
    assert np.isnan(first.set_voltage)


def stepped(*resistances):
    """Loops whose sweeps each switch at 1 V, from one of these resistances to the next."""
    voltage = np.resize(LOOP, (len(resistances) - 1, len(THERE_AND_BACK)))
    is_before = np.logical_and.accumulate(THERE_AND_BACK < 0.99)
    ohms = np.where(is_before, np.c_[list(resistances[:-1])], np.c_[list(resistances[1:])])
    return voltage.ravel(), (voltage / ohms).ravel()


@pytest.mark.parametrize("later", [0, 1, 4])
@pytest.mark.parametrize("off", [1e5, 1e7])
def test_a_reset_of_a_cell_that_was_off_gives_no_lrs_and_no_voltage(later, off):
    first, *rest = switching_cycles(*stepped(6e4, *[off, 2e3] * (1 + later)), read_voltage=0.2)
    assert np.isnan([first.on_resistance, first.on_off_ratio, first.reset_drop_voltage]).all()
    assert first.reads["on_resistance"].reason == Unread.NOT_ON
    assert (first.off_resistance, first.set_voltage) == approx((off, -1))
    assert [each.on_resistance for each in rest] == approx([2e3] * later)


@pytest.mark.parametrize("later", [0, 1, 4])
def test_a_set_of_a_cell_that_was_on_gives_no_hrs_and_no_voltage(later):
    sweeps = stepped(5e3, *[2e3, 1e5] * (1 + later))
    first, *rest = switching_cycles(*sweeps, read_voltage=0.2)
    assert np.isnan([first.off_resistance, first.on_off_ratio, first.set_voltage]).all()
    assert first.on_resistance == approx(2e3)
    assert [each.off_resistance for each in rest] == approx([1e5] * later)
    assert switching_cycles(*sweeps, read_voltage=-0.2)[0].on_off_ratio == approx(50)


@pytest.mark.parametrize("states", [(5e3, 1e5, 2e3, 1e5, 2e3), (2e4, 2e3, 1e7, 2e3, 1e7)])
def test_a_first_state_that_only_scatters_is_kept(states):
    first, _ = switching_cycles(*stepped(*states), read_voltage=0.2)
    assert [first.on_resistance, first.off_resistance] == approx(sorted(states[:2]))


def test_a_weak_set_in_the_middle_of_a_run_still_shows():
    cycles = switching_cycles(*stepped(2e3, 1e5, 2e3, 1e5, 4e4, 1e5, 2e3), read_voltage=0.2)
    assert [each.on_resistance for each in cycles] == approx([2e3, 2e3, 4e4])


def test_a_set_that_the_next_cycle_resets_is_no_failed_reset():
    cycles = switching_cycles(*stepped(1e5, 1e5, 2e3, 1e5, 2e3))
    assert [each.mode for each in cycles] == ["set only", "bipolar"]


def test_the_statistics_say_why_the_first_cycle_has_no_lrs(measure):
    run = measure("iv", "sim:b1500:rram", first="reset", cycles=3)
    found = labctl.analyse(run, "cycle-statistics")
    assert found["on_resistance"]["each_cycle_ohm"] == [None, *[approx(2.8e3, rel=0.2)] * 2]
    assert "not in its LRS" in found["first_cycle_note"]
    alone = measure("iv", "sim:b1500:rram", first="reset").summary
    assert alone["on_resistance"] == Unread.NOT_ON
    assert "before the run" in alone["reset"]


def test_a_lone_reset_gives_an_lrs_only_if_the_cell_was_on(sim_bench):
    bench, sweep = sim_bench("sim:b1500:rram", seed=0), {"shape": "double", "points": 41}
    found_off = labctl.run("iv", bench, stop=1.5, compliance="2 mA", **sweep).summary
    labctl.run("iv", bench, stop=-1.5, compliance="300 uA", **sweep)
    found_on = labctl.run("iv", bench, stop=1.5, compliance="2 mA", **sweep).summary
    assert found_off["on_resistance"] == Unread.NOT_ON
    assert found_on["on_resistance_ohm"] == approx(3e3, rel=0.3)


@pytest.mark.parametrize("every", [1, 10, 25])
@pytest.mark.parametrize(
    "current",
    [
        LOOP / 1e3,
        np.clip(LOOP / 1e3, -1e-4, 1e-4),
        1e-14 * np.expm1(LOOP / 0.08),
        np.minimum(1e-14 * np.expm1(LOOP / 0.05), 1e-3),
        np.random.default_rng(0).normal(0, 1e-13, LOOP.size),
        LOOP * 1e-12 + np.gradient(LOOP) * 1e-10,
        np.zeros(LOOP.size),
    ],
    ids=["resistor", "limited", "diode", "limited diode", "open", "capacitor", "zero"],
)
def test_what_does_not_switch(current, every):
    rows = np.arange(LOOP.size).reshape(4, -1)[:, ::every].ravel()
    assert [each.mode for each in switching_cycles(LOOP[rows], current[rows])] == ["did not switch"]


def test_flagged_points_give_no_resistance_and_no_false_jump():
    current = bipolar(LOOP, limit=5e-5)
    status = (np.abs(current) == 5e-5).astype(np.uint8)
    current[20], status[20] = 1.0, Status.UNSETTLED
    (cycle,) = switching_cycles(LOOP, current, status)
    assert (cycle.set_voltage, cycle.off_resistance) == approx((1.1, 1e5))
    assert np.isnan(cycle.on_resistance)


def test_the_measured_cbram_sweeps(shared):
    def cycle(name):
        path = shared / "measured" / f"k4200_cbram_{name}.csv"
        table = np.genfromtxt(path, delimiter=",", skip_header=3, names=True)
        return switching_cycles(table["AV"], table["AI"])[0]

    assert cycle("forming").set_voltage == approx(3.85)
    assert cycle("set").set_voltage == approx(4.35)
    assert np.isnan(cycle("set").off_resistance)
    reset = cycle("reset")
    assert (reset.reset_in_compliance, reset.reset_drop_voltage) == (True, approx(-1.3))
    assert np.isnan(reset.reset_peak_voltage)  # -1.0 V is only where the compliance began
    assert reset.on_resistance == approx(120, rel=0.01)
    assert not cycle("failed_reset").has_reset


def test_the_measured_rram_loops(shared):
    def measured(name):
        table = np.genfromtxt(shared / "measured" / name, delimiter=",", names=True)
        cycles = switching_cycles(table["V"], table["I"])
        assert {each.mode for each in cycles} == {"bipolar"}
        values = np.array([(c.set_voltage, *c[4:9]) for c in cycles])
        found = [median_of(cycles, name, unit) for name, unit in CYCLE_UNITS.items()]
        return values, [each.number for each in found if each]

    _, one = measured("plain_rram_loop.csv")
    assert one == approx([-0.89, 1.08, 1.41, 2920, 50.1e3, 17.1], rel=0.01)
    values, medians = measured("plain_rram_50_cycles.csv")
    assert len(values) == 50
    assert medians[0] == approx(-0.90, abs=0.019)  # one step; a cycle sets too softly to count
    assert medians[1:] == approx([1.12, 1.34, 2920, 59.0e3, 20.6], rel=0.01)
    assert np.nanstd(values[:, 0], ddof=1) == approx(0.063, rel=0.03)


def test_a_censored_weibull_fit_agrees_with_scipy():
    lives = 1e6 * np.random.default_rng(0).weibull(2.5, 400)
    values, censored = np.minimum(lives, 9e5), lives > 9e5
    fit = fit_weibull(-values, censored)
    data = stats.CensoredData.right_censored(values / 1e6, censored)
    shape, _, scale = stats.weibull_min.fit(data, floc=0)
    assert (fit.shape, fit.scale) == approx((shape, scale * 1e6), rel=1e-3)
    assert abs(fit.shape - 2.5) < 3 * fit.shape_error


def test_weibull_errors_follow_the_asymptotic_formulas():
    fit = fit_weibull(np.random.default_rng(0).weibull(8, 10_000))
    assert (fit.shape_error, fit.scale_error) == approx((0.78 * 8 / 100, 1.053 / 8 / 100), rel=0.03)


def test_too_little_data_gives_no_statistics():
    assert fit_weibull([1, 1, 1, 1]) is None
    assert fit_weibull([1, 2, 3, np.nan], [False, False, True, False]) is None
    assert spread_of([np.nan]) is None


def test_survivors_count_only_while_they_were_watched():
    survival = kaplan_meier([1, 2, 3, 4, 5], [False, True, False, False, True])
    assert survival.surviving == approx([4 / 5, 4 / 5 * 2 / 3, 4 / 5 / 3])
    assert survival.median == 4
