"""What labctl 0.2.0 stored applies the same today. Every expectation was taken from 0.2.0."""

import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl import Refused
from labctl.campaigns.plan_file import parse_plan
from labctl.campaigns.plan_migration import current_jobs
from labctl.campaigns.schedule import jobs_of
from labctl.plugins.procedures import find_procedure
from labctl.running.migration import current_parameters, current_values

UNIPOLAR = (
    "set = { voltage = 1.8, compliance = 1e-4 }\nreset = { voltage = 0.8, compliance = 2e-3 }"
)


@pytest.fixture
def stored():
    """iv stop=1.2V negative_stop=-1.4V compliance=2mA negative_compliance=100uA points=4"""
    packed = Path(__file__).parents[2] / "stored" / "iv-0.2.0.h5.gz"
    Path("old.h5").write_bytes(gzip.decompress(packed.read_bytes()))
    return labctl.load("old.h5")


@pytest.fixture
def rram():
    with labctl.open_bench("sim:b1500:rram") as bench:
        yield bench


def applied(name, bench, values):
    return [(s.stop, s.compliance) for s in labctl.make_procedure(name, bench, **values).plan()]


def migrated(steps, bench, stored=None):
    jobs = jobs_of(parse_plan(f"devices = ['a', 'b']\nstep = [{steps}]", "plan"), 0)
    jobs, sentences = current_jobs(jobs, bench, stored)
    first, second = ([item.values for item in job.items] for job in jobs)
    assert first == second
    return first, sentences


@pytest.mark.parametrize(
    ("device", "words", "sweeps"),
    [
        ("rram", "compliance=100uA", [(-1.5, 1e-4), (1.5, 1e-4)]),
        ("rram", "compliance=200uA negative_compliance=2mA", [(-1.5, 2e-4), (1.5, 2e-3)]),
        ("rram", "negative_compliance=1mA", [(-1.5, 3e-4), (1.5, 1e-3)]),
        ("rram", "stop=1.5 negative_stop=-1.5 compliance=2mA", [(1.5, 2e-3), (-1.5, 2e-3)]),
        ("rram", "stop=1.2 negative_stop=-1", [(1.2, 2e-3), (-1, 3e-4)]),
        ("rram", "stop=1.2 shape=bipolar compliance=1e-4", [(1.2, 1e-4), (-1.2, 1e-4)]),
        ("rram", "negative_stop=-1", [(-1.5, 3e-4), (-1, 3e-4)]),
        ("rram", "start=-1", [(-1.5, 3e-4), (1.5, 3e-4)]),
        ("rram", "stop=-1 negative_stop=-1.4 negative_compliance=1mA", [(-1, 3e-4), (-1.4, 1e-3)]),
        ("rram", "stop=1.2 shape=double", [(1.2, 2e-3)]),
        ("unipolar.toml", "negative_stop=0.7", [(1.8, 1e-4), (0.7, 1e-4)]),
        ("unipolar.toml", "stop=-1.5", [(-1.5, 2e-3)]),
        ("unipolar.toml", "stop=0.8 negative_stop=1.8", [(0.8, 2e-3), (1.8, 1e-4)]),
        ("resistor", "stop=-2 negative_stop=3", [(-2, 1e-3), (3, 1e-3)]),
    ],
)
def test_old_values_of_iv_apply_the_same_sweeps(device, words, sweeps):
    Path("unipolar.toml").write_text(f'extends = "resistor"\n[device]\n{UNIPOLAR}')
    old = dict(word.split("=") for word in words.split())
    with labctl.open_bench(f"sim:b1500:{device}") as bench:
        values = current_values(find_procedure("iv"), old, bench.profile)
        assert applied("iv", bench, values) == sweeps


@pytest.mark.parametrize(
    ("old", "largest"),
    [
        ({"negative_stop": 1}, [(-1.3, 3e-4), (1, 2e-3)]),
        ({"stop": 1, "negative_stop": -1.2}, [(1, 2e-3), (-1.2, 3e-4)]),
        ({"current_range": "1mA"}, [(-1.3, 1e-3), (1.85, 1e-3)]),
        ({"stop": 1, "negative_stop": 1.4}, [(1, 2e-3), (1.4, 2e-3)]),
    ],
)
def test_old_values_of_pulse_iv_apply_the_same_pulses(rram, old, largest):
    old |= {"points": 2, "width": "1m", "sense": "during"}
    values = current_values(find_procedure("pulse-iv"), old, rram.profile)
    pulses = [(share * volts, amps) for volts, amps in largest for share in (0.5, 1, 0.5)]
    assert applied("pulse-iv", rram, values) == pulses


def test_an_old_run_is_repeated_and_replayed(stored, measure):
    assert stored.versions["labctl"] == "0.2.0"
    again = measure("iv", stored.bench, **current_parameters(stored))
    assert again.parameters == current_parameters(stored) == current_parameters(again)
    assert (again.parameters["first"], again.parameters["set_compliance"]) == ("reset", 1e-4)
    for run in (again, labctl.replay(stored.path)):
        for column in ("voltage", "status"):
            assert np.array_equal(run.streams["iv"][column], stored.streams["iv"][column])


def test_one_former_name_makes_the_whole_plan_old(rram):
    values, sentences = migrated(
        """{ procedure = "iv", parameters = { compliance = "100 uA" } },
        { procedure = "retention", parameters = { duration = "10m" } },
        { procedure = "iv", parameters = { stop = 0.1 } },
        { procedure = "iv", grid = { stop = [1.2, -1.2], negative_stop = [1, -1] } }""",
        rram,
    )
    assert values[1:3] == [{"duration": "10ms"}, {"stop": 0.1}]
    assert [applied("iv", rram, each) for each in (values[0], *values[3:])] == [
        [(-1.5, 1e-4), (1.5, 1e-4)],
        [(1.2, 2e-3), (1, 2e-3)],
        [(1.2, 2e-3), (-1, 3e-4)],
        [(-1.2, 3e-4), (1, 2e-3)],
        [(-1.2, 3e-4), (-1, 3e-4)],
    ]
    assert [sentence[:6] for sentence in sentences] == ["Step 1", "Step 2", "Step 4"]
    assert "compliance=100uA is now set_compliance=100uA reset_compliance=100uA" in sentences[0]


def test_a_bare_compliance_is_kept_only_in_a_plan_that_an_old_release_began(rram, stored):
    step = '{ procedure = "iv", parameters = { compliance = 1e-4 } }'
    assert migrated(step, rram, stored)[0] == [{"set_compliance": 1e-4, "reset_compliance": 1e-4}]
    for begun in (None, replace(stored, versions={"labctl": "0.20.0"})):
        assert migrated(step, rram, begun) == ([{"compliance": 1e-4}], [])


def test_dc_conditions_keep_endurance_dc(rram):
    values, sentences = migrated(
        """{ procedure = "endurance", grid = { set_compliance = [1e-4] } },
        { procedure = "endurance", parameters = { cycles = 3 } },
        { procedure = "iv", parameters = { compliance = 1e-4 } }""",
        rram,
    )
    assert values == [{"set_compliance": 1e-4, "mode": "dc"}, {"cycles": 3}, {"compliance": 1e-4}]
    assert len(sentences) == 1
    assert "mode=dc is added" in sentences[0]


def test_an_old_plan_runs_and_names_a_bad_step(caplog):
    plan = """bench = "sim:b1500:rram"
        [[step]]
        procedure = "iv"
        parameters = { points = 3, negative_compliance = "1 mA" }
        grid = { compliance = ["200 uA", "%s"] }"""
    Path("old.toml").write_text(plan % "400 uA")
    rows = labctl.run_plan("old.toml", out="night").summary["runs"]
    runs = [labctl.load(Path("night", row["file"])).parameters for row in rows]
    limits = [(run["set_compliance"], run["reset_compliance"]) for run in runs]
    assert limits == [(2e-4, 1e-3), (4e-4, 1e-3)]
    assert [row["set_compliance"] for row in rows] == [2e-4, 4e-4]
    assert "Step 1 (iv)" in caplog.text
    for bad in ("1 A", "1 V"):
        Path("old.toml").write_text(plan % bad)
        with pytest.raises(Refused, match=r"Step 1 \(iv.*compliance"):
            labctl.run_plan("old.toml")
