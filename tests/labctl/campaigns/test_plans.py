"""Lists of devices, loops, dry runs and the contact check."""

from pathlib import Path

import pytest

import labctl
from labctl.campaigns.device_lists import read_devices
from labctl.campaigns.probing import land_probes
from labctl.campaigns.running import PlanOptions
from labctl.storage.labels import amount_of

READ = {"procedure": "iv", "parameters": {"stop": 1, "points": 3}}
LOOP = """
bench = "sim:b1500:fe-diode"
devices = ["A1", "A2"]
[[step]]
repeat = 2
[[step.step]]
procedure = "pulse"
parameters = { reset_pulses = 0 }
each_round = { set_pulses = [1, 3] }
[[step.step]]
procedure = "iv"
parameters = { stop = "0.2 V", points = 3 }
"""


@pytest.mark.parametrize(
    "data",
    [
        b"device,area (um2),x,y,oxide thickness (nm)\n007,2.5,1,-2,10\nB 2,1000,0,0,\n",
        b"device,area,x,y,oxide thickness\n,um2,-,,nm\n007,2.5,1,-2,10\nB 2,1 000,0,0,\n",
        "Wafer 3\r\n\r\nDevice;Area [µm²];X;Y;Oxide thickness / nm;\r\n007;2,5;1;-2;10;\r\n"
        ";;;;;\r\nB 2;1000;0;0;n/a;\r\n".encode("cp1252"),
        'name\tarea_um2\tposition\toxide_thickness\n007\t2.5\t"1, -2"\t10nm\n'
        "B 2\t0.001 mm2\t0,0".encode("utf-16"),
    ],
)
def test_a_list_of_devices_reads_the_same_however_it_was_saved(data):
    Path("wafer.csv").write_bytes(data)
    first, second = (labctl.Labels(**row) for row in read_devices(Path("wafer.csv")))
    assert (first.device, second.device, "oxide_thickness" in second.fields) == (
        "007",
        "B 2",
        False,
    )
    assert [amount_of(*field).number for field in sorted(first.fields.items())] == [
        2.5e-12,
        1e-8,
        1,
        -2,
    ]
    assert amount_of("area", second.fields["area"]).number == 1e-9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("device,area\nA1,25", "line 2: area: .* with its unit"),
        ("device;area (um2)\nA1;1.000", "decimals or thousands"),
        ('device,area (um2)\nA1,"2,500"', "decimals or thousands"),
        ("device,area (um2)\nA1,2,5", "more cells"),
        ("device,x\n,3", "no name"),
        ("device,x\nA1,3\nTotal,3", "no device"),
        ("A1\nA2", "headed 'device'"),
    ],
)
def test_a_list_that_could_be_misread_is_refused(text, message):
    Path("wafer.csv").write_text(text)
    with pytest.raises(labctl.Refused, match=message):
        read_devices(Path("wafer.csv"))


def test_devices_carry_their_labels_and_a_resumed_plan_needs_no_list():
    Path("big.toml").write_text('extends = "resistor"\nparameters.resistance = 2500')
    Path("wafer.csv").write_text("sample,device,area (um2),preset\nC,A1,25,\nT,A1,100,big.toml")
    Path("p.toml").write_text(
        'bench = "sim:b1500:resistor"\ndevices = "wafer.csv"\nlabels.thickness = "10 nm"\n'
        'step = [{ procedure = "iv", parameters = { stop = 1, points = 3 } }]'
    )

    def stop(row):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        labctl.run_plan("p.toml", out="night", options=PlanOptions(tell=stop))
    Path("wafer.csv").unlink()
    labctl.resume("night/plan.h5")
    table = labctl.table("night")
    assert table[["sample", "area_m2", "thickness_m"]].values.tolist() == [
        ["C", 25e-12, 1e-8],
        ["T", 100e-12, 1e-8],
    ]
    assert table["resistance_ohm"].tolist() == pytest.approx([1e4, 2500], rel=0.01)


def test_a_loop_repeats_its_steps_and_its_dry_run_foretells_it(cli):
    Path("loop.toml").write_text(LOOP)
    foretold = cli("plan", "loop.toml", "--dry-run", "--json").json["summary"]
    assert not Path("runs").exists()
    labctl.run_plan("loop.toml")
    table = labctl.table()
    assert table[["procedure", "round", "pulses"]][:4].values.tolist() == [
        ["pulse", 1, 1],
        ["iv", 1, 0],
        ["pulse", 2, 3],
        ["iv", 2, 0],
    ]
    assert [foretold[key] for key in ("runs", "pulses", "most_pulses_on_a_device")] == [8, 8, 4]
    assert foretold["expected_duration_s"] == pytest.approx(table["bench_s"].sum(), rel=0.1)
    assert foretold["peak_voltage_V"] == table["set_amplitude"][0]


def test_a_plan_is_built_saved_and_opened_again():
    Path("loop.toml").write_text(LOOP)
    devices = ["A1", {"device": 'the "best"', "area": "25 um2", "position": [3, 4]}]
    for plan in (
        labctl.read_plan("loop.toml"),
        labctl.make_plan({"devices": devices, "temperatures": ["85 C"], "step": [READ]}),
    ):
        labctl.save_plan(plan, "saved.toml", replace=True)
        assert labctl.read_plan("saved.toml") == plan
    with pytest.raises(labctl.Refused, match="already exists"):
        labctl.save_plan(plan, "saved.toml")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"outer_loop": "temperature", "temperatures": [85]}, "probe_hot = true"),
        ({"step": [READ | {"repeat": 3, "each_round": {"delay": [1, 2]}}]}, "repeat = 2"),
        ({"step": [{"step": [READ]}]}, "needs repeat"),
        ({"step": [READ | {"repeat": 10**9}]}, "1,000,000,000 runs"),
        ({"devices": [{"device": "A1", "area": 25}]}, "with its unit"),
        ({"labels": {"temperature": 25}, "temperatures": [85]}, "Step 1.* differ"),
    ],
)
def test_a_faulty_plan_is_refused_before_it_starts(keys, message):
    with pytest.raises(labctl.Refused, match=message):
        labctl.run_plan(labctl.make_plan({"step": [READ]} | keys), "sim:b1500:resistor")
    assert not Path("runs").exists()


@pytest.mark.parametrize("model", ["b1500", "k4200"])
def test_the_contact_check_tells_a_pristine_cell_from_a_probe_in_the_air(rigged, model):
    def ask(question, answers):
        asked.append(question)
        return "check" if "check" in answers else "skip"

    plan, asked = labctl.make_plan({"step": [READ]}), []
    bench, rig = rigged(f"sim:{model}:rram-pristine", seed=2)  # it passes 45 fA
    with bench:
        assert land_probes(bench, "A1", None, plan, ask, may_be_pristine=False)
        for port in [port for port, node in rig.circuit.wiring.items() if node == 0]:
            del rig.circuit.wiring[port]
        for may_be_pristine in (False, True):
            assert not land_probes(bench, "A1", None, plan, ask, may_be_pristine)
    assert "unformed" in asked[2] and "open" not in asked[2]


def test_a_source_meters_noise_is_not_taken_for_contact(rigged):
    plan = labctl.make_plan({"step": [READ]})
    bench, rig = rigged("sim:k2400:rram-pristine", seed=1)
    with bench:
        for port in [port for port, node in rig.circuit.wiring.items() if node == 0]:
            del rig.circuit.wiring[port]
        for _ in range(6):
            answers = iter(["check", "skip"])
            assert not land_probes(bench, "A1", None, plan, lambda *_, a=answers: next(a), False)
