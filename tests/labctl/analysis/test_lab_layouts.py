"""The layouts in which labs keep states, devices and cycles, each made from a formula."""

import numpy as np
import pytest
from matplotlib.text import Text
from pytest import approx

import labctl
from labctl.analysis.default_analyses import usual_result

RNG = np.random.default_rng(1)
CYCLE = np.arange(1, 201)
TIME = 10.0 * CYCLE
LOW, HIGH = 1e3 * RNG.lognormal(0, 0.05, 200), 1e5 * RNG.lognormal(0, 0.2, 200)
FAILING = np.r_[HIGH[:120], 1.1 * LOW[120:][::-1]]
FADING = 1e3 * np.exp(TIME / 5e3) * RNG.lognormal(0, 0.003, 200)  # loses 10 % in 527 s
STEADY = 1e5 * RNG.lognormal(0, 0.01, 200)
UP = np.linspace(0, 1.5, 31).round(2)
SWEEP = np.r_[UP, UP[::-1], -UP, -UP[::-1]]


def loop(set_voltage):
    place = np.arange(len(SWEEP))
    is_on = (place >= round(20 * set_voltage)) & (place < 82)
    return np.minimum(SWEEP / np.where(is_on, 1e3, 1e5), 1e-3)


def text_of(headings, *columns):
    return "\n".join([headings, *(",".join(map(str, row)) for row in zip(*columns, strict=True))])


def in_turns(*columns):
    return np.column_stack(columns).ravel()


@pytest.fixture
def imported(tmp_path):
    def of(files, **options):
        (folder := tmp_path / "files").mkdir(exist_ok=True)
        for name, text in (files if isinstance(files, dict) else {"file": files}).items():
            (folder / f"{name}.csv").write_text(text + "\n", "utf-8")
        return labctl.import_file(folder, tmp_path / "runs", **options)

    return of


ENDURANCE = {
    headings: text_of(headings, CYCLE, LOW, FAILING)
    for headings in (
        "Number of cycles,Resistance LRS,Resistance HRS",
        "N,R_set,R_reset",
        "Cycle,R after set (Ohm),R after reset (Ohm)",
        "Cycle,ON,OFF",
        "Cycle #,R_low,R_high",
    )
} | {
    "currents": text_of("Cycle,LRS (A),HRS (A)", CYCLE, 0.1 / LOW, 0.1 / FAILING),
    "in turns": text_of("Cycle,R", in_turns(CYCLE, CYCLE), in_turns(FAILING, LOW)),
    "labelled": text_of(
        "Cycle,phase,R",
        in_turns(CYCLE, CYCLE),
        ["SET_READ", "RESET_READ"] * 200,
        in_turns(LOW, FAILING),
    ),
    "in blocks": text_of(
        "Cycle,State,R", np.r_[CYCLE, CYCLE], ["HRS"] * 200 + ["LRS"] * 200, np.r_[FAILING, LOW]
    ),
    "two files": {
        "a_LRS": text_of("Cycle,R", CYCLE, LOW),
        "a_HRS": text_of("Cycle,R", CYCLE, FAILING),
    },
}


@pytest.mark.parametrize("layout", ENDURANCE)
def test_endurance_is_the_same_in_every_layout(imported, layout):
    name, found = usual_result(imported(ENDURANCE[layout]))
    found = found.summary()
    assert (name, found["endurance"], found["endurance_cycles"]) == (
        "endurance",
        "failed, stuck on",
        120,
    )
    assert found["on_off_ratio"] == approx(100, rel=0.1)


def test_reads_between_pulses_are_the_states_of_an_endurance_test_and_no_retention(imported):
    voltage, pulse = np.tile([2, 0.1, -2, 0.1], 200), np.full(200, 1e-3)
    current = in_turns(pulse, 0.1 / LOW, -pulse, 0.1 / FAILING)
    run = imported(text_of("t,V,I", np.arange(800), voltage, current))
    assert labctl.analyse(run, "endurance")["endurance_cycles"] == 120
    with pytest.raises(labctl.Refused, match="take turns"):
        labctl.analyse(imported(text_of("t,R", np.arange(400), in_turns(LOW, HIGH))), "retention")


def test_a_missing_read_does_not_pass_for_a_failure(imported):
    with pytest.raises(labctl.Refused, match="a read is missing"):
        labctl.analyse(imported(text_of("R", np.delete(in_turns(LOW, HIGH), 150))), "endurance")


def test_one_state_alone_has_no_endurance(imported):
    with pytest.raises(labctl.Refused, match="on_resistance=COLUMN"):
        labctl.analyse(imported(text_of("Cycle,R", CYCLE, HIGH)), "endurance")


def test_devices_side_by_side_or_row_by_row_have_an_endurance_each(imported):
    found = labctl.analyse(
        imported(text_of("LRS1,HRS1,LRS2,HRS2", LOW, HIGH, LOW, FAILING)), "endurance"
    )
    assert [found[f"curve {n}"]["endurance_cycles"] for n in (1, 2)] == [200, 120]
    rows = text_of(
        "", *np.transpose([np.r_[7, in_turns(LOW, HIGH)], np.r_[8, in_turns(LOW, FAILING)]])
    )
    found = labctl.analyse(imported(rows, each_row="device", resistance=1), "endurance")
    assert [found[name]["endurance_cycles"] for name in "78"] == [200, 120]


BOTH = in_turns(TIME, TIME), in_turns(FADING, STEADY)
RETENTION = {
    ("LRS", "HRS"): text_of("Time,LRS,Time,HRS", TIME, FADING, 2 * TIME, STEADY),
    ("ON", "OFF"): text_of("Time,R,Kind", *BOTH, ["ON", "OFF"] * 200),
    ("Level 1", "Level 2"): text_of("时间,电阻,Level", *BOTH, [1, 2] * 200),
    ("A1", "A2"): text_of("Time,R,Device", *BOTH, ["A1", "A2"] * 200),
    ("on", "off"): text_of(
        "Time,Resistance,Resistance\nmin,k\\g(W),k\\g(W)\n,LRS,HRS",
        TIME / 60,
        FADING / 1e3,
        STEADY / 1e3,
    ),
}


@pytest.mark.parametrize("names", RETENTION)
def test_each_state_or_device_has_its_own_retention(imported, names):
    found = usual_result(imported(RETENTION[names]))[1].summary()
    fading, steady = (found[each] for each in names)
    assert fading["retention_time_s"] == approx(537, rel=0.05)
    assert fading["first_conductance_S"] == approx(1e-3, rel=0.02)
    assert steady["retention"] == "no change beyond the scatter of the reads"


def test_a_quick_first_drop_sets_the_retention_time(imported):
    time = 0.4 * np.arange(1, 401)
    level = 120 * np.exp(-time / 90) + 30 * np.exp(-time / 0.5)
    lost = time[np.argmax(level < 0.9 * level[0])]
    run = imported(text_of("t,G (pS)", time, level + RNG.normal(0, 0.6, 400)))
    assert labctl.analyse(run, "retention")["retention_time_s"] == approx(lost, abs=0.6)


def test_rows_out_of_order_are_sorted_only_on_request(imported):
    order = RNG.permutation(200)
    text = text_of("t,R", TIME[order], FADING[order])
    with pytest.raises(labctl.Refused, match="sort_by=COLUMN"):
        labctl.analyse(imported(text), "retention")
    found = labctl.analyse(imported(text, sort_by=1), "retention")
    assert found["retention_time_s"] == approx(537, rel=0.05)


@pytest.mark.parametrize(
    "headings",
    ["Voltage,1st,2nd", "V,Cycle 1,Cycle 2", "Voltage,Current,Current\nV,A,A\n,cycle 1,cycle 2"],
)
def test_numbered_columns_beside_a_voltage_are_cycles(imported, headings):
    found = labctl.analyse(imported(text_of(headings, SWEEP, loop(0.6), loop(0.8))), "switching")
    assert (found["cycles"], found["set_voltage_V"]) == (2, approx(0.7))


def test_a_column_of_devices_parts_sweeps_and_one_of_branches_does_not(imported):
    both = np.r_[SWEEP, SWEEP], np.r_[loop(0.6), loop(1.2)]
    found = labctl.analyse(
        imported(text_of("V,I,Device", *both, "A" * 124 + "B" * 124)), "switching"
    )
    assert [found[name]["set_voltage_V"] for name in "AB"] == approx([0.6, 1.2])
    run = imported(text_of("V,I,State", SWEEP, loop(0.6), ["SET"] * 62 + ["RESET"] * 62))
    assert labctl.analyse(run, "switching")["switching_mode"] == "bipolar"


def test_trains_that_are_called_set_and_reset_are_no_states(imported):
    rise = 1 + 9 * -np.expm1(-np.arange(50) / 15)
    run = imported(text_of("Pulse,G_set (uS),G_reset (uS)", np.arange(50), rise, 11 - rise))
    assert usual_result(run)[0] == "nonlinearity"


def test_a_decay_starts_where_the_bias_steps_down(imported):
    time = np.arange(600) * 0.5
    voltage = np.where(time < 100, 2.0, 0.01)
    current = voltage * (1e-3 + 1e-3 * np.exp(-np.maximum(time - 100, 0) / 30))
    found = labctl.analyse(imported(text_of("t,V,I", time, voltage, current)), "decay")
    assert found["decay_time_s"] == approx(30, rel=0.01)


def test_a_capacitance_that_was_swept_one_way_has_a_range_and_no_butterfly(imported):
    bias = np.linspace(-2, 2, 81)
    found = labctl.analyse(imported(text_of("V,C (pF)", bias, 9 + 8 * np.tanh(3 * bias))), "cv")
    assert "one way" in found["shape"]
    assert [found[f"{end}_capacitance_F"] * 1e12 for end in ("lowest", "highest")] == approx(
        [1, 17], rel=0.01
    )


def test_units_that_leave_a_pulse_with_no_electrons_are_refused(imported):
    time = np.arange(500) * 2e-5
    voltage = 0.5 * ((time > 2e-3) & (time < 6e-3))
    run = imported(
        text_of("Time,Voltage,Current,\nms,V,\\g(m)A,", time, voltage, voltage * 2e-5, voltage)
    )
    with pytest.raises(labctl.Refused, match="electrons"):
        labctl.analyse(run, "pulse-energy")
    found = labctl.analyse(labctl.choose(run, time="1 (s)", current="3 (A)"), "pulse-energy")
    assert found["total_pulse_energy_J"] == approx(0.5 * 1e-5 * 4e-3, rel=0.02)


def test_a_file_for_each_state_is_labelled_with_it_and_both_are_drawn(imported, tmp_path):
    for name, reads in {"a_LRS": FADING, "a_HRS": STEADY, "Pt on TiN": STEADY * 2}.items():
        (path := tmp_path / f"{name}.csv").write_text(text_of("t,R", TIME, reads))
        labctl.import_file(path, tmp_path / "each")
    assert sorted(labctl.table(tmp_path / "each")["state"].fillna("")) == ["", "HRS", "LRS"]
    key = labctl.plot(imported(RETENTION["ON", "OFF"])).findobj(Text)
    assert {each.get_text() for each in key} >= {"ON", "OFF"}
