from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.benches.presets import load_preset

pytestmark = pytest.mark.usefixtures("undrawn")

TIMES = np.geomspace(1, 1e4, 30)


def imported(name, heading, *columns, celsius=None):
    np.savetxt(f"{name}.csv", np.transpose(columns), delimiter=",", header=heading, comments="")
    run = labctl.import_file(f"{name}.csv", out=f"{name}.h5")
    if celsius is not None:
        labctl.label([f"{name}.h5"], temperature=celsius)
    return f"{name}.h5" if run else None


@pytest.fixture
def pulses():
    rising = 1 - np.exp(-np.arange(33) / 12)
    siemens = 20e-6 + 80e-6 * np.r_[rising, rising[-1] * (1 - rising[1:])]
    return imported("pulses", "pulse,conductance (S)", np.arange(65), siemens)


def retention(name, siemens, celsius=None):
    noise = 1 + 1e-3 * np.random.default_rng(len(name)).standard_normal(len(TIMES))
    return imported(name, "time (s),conductance (S)", TIMES, siemens * noise, celsius=celsius)


def kept_by_array(twin, seconds, celsius=25):
    with labctl.open_bench(f"sim:array-9x3:{twin}", seed=1) as bench:
        cells = np.arange(27)
        before = bench.array.pulse_and_read(cells, 1.0, 1e-6, 20).conductance
        bench.thermal.settle(celsius)
        for piece in np.diff([0, *np.geomspace(seconds / 1e3, seconds, 4)]):
            bench.clock.sleep(piece)
            after = bench.array.read(cells).conductance
        again = bench.array.pulse_and_read(cells, 1.0, 1e-6, 60).conductance
        assert np.median(again / before) > 1
        return after / before


def test_a_twin_follows_a_power_law_and_forgets_only_with_retention_data(pulses):
    found = labctl.fit("pulse-response", [pulses, retention("r", 9e-5 * TIMES**-0.05)], "a.toml")
    assert found["fitted"]["forgetting.rate"] == pytest.approx(0.05, rel=0.05)
    assert not found["poor"]
    assert "drifts as at 25 °C" in found["basis"]
    kept = kept_by_array("a.toml", 1e6)
    assert np.mean(np.log(kept)) == pytest.approx(-0.05 * np.log(1e6), rel=0.15)
    assert 0.2 < np.std(np.log(kept)) / -np.mean(np.log(kept)) < 0.45

    assert "never forgets" in labctl.fit("pulse-response", [pulses], "b.toml")["basis"]
    assert kept_by_array("b.toml", 1e6) == pytest.approx(1, abs=0.03)
    assert "forgetting" not in Path("b.toml").read_text(encoding="utf-8").split("[parameters]")[1]


def test_two_states_and_two_temperatures_give_the_end_state_and_the_activation_energy(pulses):
    def siemens(start, celsius):
        lifetime = 1e4 * np.exp(0.6 / 8.617e-5 * (1 / (celsius + 273.15) - 1 / 358.15))
        return 40e-6 + (start - 40e-6) * np.exp(-np.sqrt(TIMES / lifetime))

    files = [
        retention(f"r{celsius}-{start:g}", siemens(start * 1e-6, celsius), celsius)
        for celsius in (55, 85)
        for start in (25, 90)
    ]
    fitted = labctl.fit("pulse-response", [pulses, *files], "twin.toml")["fitted"]
    assert fitted["forgetting.activation_energy"] == pytest.approx(0.6, abs=0.02)
    assert fitted["forgetting.resting_conductance"] == pytest.approx(40e-6, rel=0.03)
    assert fitted["forgetting.stretch"] == pytest.approx(0.5, abs=0.03)
    assert (
        kept_by_array("twin.toml", 1e4, 85).mean()
        < 0.72
        < 0.88
        < kept_by_array("twin.toml", 1e4).mean()
    )


@pytest.mark.parametrize("as_one_run", [False, True])
def test_a_labs_own_files_give_their_states_and_temperatures(pulses, as_one_run):
    Path("bakes").mkdir()
    for celsius in (25, 85):
        age = TIMES * np.exp(0.6 / 8.617e-5 * (1 / 298.15 - 1 / (celsius + 273.15)))
        kept = np.exp(-np.sqrt(age / 1e6))
        table, heading = np.c_[TIMES, 15 + 75 * kept, 15 + 15 * kept], "Time (s),LRS (uS),HRS (uS)"
        np.savetxt(f"bakes/W3-{celsius}C.csv", table, delimiter=",", header=heading, comments="")
    bakes = labctl.import_file("bakes", "bakes.h5") if as_one_run else "bakes"
    found = labctl.fit("pulse-response", ["pulses.csv", bakes], "twin.toml")
    assert "curves: 4, at 25 and 85 °C" in found["basis"]
    assert found["fitted"]["forgetting.activation_energy"] == pytest.approx(0.6, abs=0.02)
    assert found["fitted"]["forgetting.resting_conductance"] == pytest.approx(15e-6, rel=0.05)


def test_one_state_that_reads_higher_when_hot_is_not_two_states(pulses):
    files = [retention(f"r{c}", start * TIMES**-0.02, c) for c, start in ((25, 9e-5), (85, 15e-5))]
    fitted = labctl.fit("pulse-response", [pulses, *files], "twin.toml")["fitted"]
    assert "forgetting.resting_conductance" not in fitted


def test_no_activation_energy_is_claimed_that_the_data_do_not_show(pulses):
    cool, hot = (retention(f"at-{c}" * (c // 25), 9e-5 * TIMES**-0.02, c) for c in (25, 85))
    found = labctl.fit("pulse-response", [pulses, cool, hot], "alike.toml")
    assert "forgetting.activation_energy" not in found["fitted"]
    assert "drifts as at 25 °C" in found["basis"]

    steady = retention("steady", np.full(30, 9e-5), 25)
    falling = retention("falling", 9e-5 * np.exp(-TIMES / 2e4), 125)
    found = labctl.fit("pulse-response", [pulses, steady, falling], "bound.toml")
    assert "allow a much higher activation energy" in found["basis"]


def test_the_twin_on_the_wire_gives_its_data_back(pulses, measure):
    labctl.fit("pulse-response", [pulses, retention("r", 9e-5 * TIMES**-0.05)], "twin.toml")
    run = measure("retention", "sim:b1500:twin.toml", state="set", pulses=30, duration="1e4 s")
    reads = run.streams["retention"]
    slope = np.polyfit(np.log(reads["time"]), np.log(reads["conductance"]), 1)[0]
    assert slope == pytest.approx(-0.05, rel=0.1)


def test_steady_reads_give_no_drift_and_a_jump_is_a_poor_fit(pulses):
    labctl.fit("pulse-response", [pulses, retention("steady", np.full(30, 9e-5))], "steady.toml")
    assert load_preset("steady.toml").build().forgetting.decay(3e8) < 0.01
    jumping = retention("jump", np.where((TIMES > 30) & (TIMES < 1000), 4e-5, 9e-5))
    assert labctl.fit("pulse-response", [pulses, jumping], "jump.toml")["poor"]


def test_a_physical_model_has_its_lifetime_fitted(measure):
    Path("leaky.toml").write_text('extends = "fe-diode-pad"\nparameters.retention_time = 2e4\n')
    bench = "sim:b1500:leaky.toml"
    runs = [
        measure("pulse", bench, set_pulses=8, reset_pulses=8),
        measure("retention", bench, state="set", pulses=30, duration="1e4 s", points=12),
    ]
    fitted = labctl.fit("fe-diode-pad", runs, "twin.toml", time_limit=0.3)["fitted"]
    assert fitted["retention_time"] == pytest.approx(2e4, rel=0.25)
    with pytest.raises(labctl.Refused, match="Retention alone"):
        labctl.fit("fe-diode-pad", runs[1:], "alone.toml")
    with pytest.raises(labctl.Refused, match="no parameter for retention"):
        labctl.fit("rram", runs, "rram.toml", time_limit=0.01)
