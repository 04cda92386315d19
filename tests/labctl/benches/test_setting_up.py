"""`labctl init` asks served emulators what they are."""

from pathlib import Path

import pytest

from labctl.benches.bench_file import read_bench


def init(cli, *addresses, others=()):
    outcome = cli("init", *(word for each in addresses for word in ("--address", each)), *others)
    assert outcome.code == 0, outcome.err
    return outcome.out, Path("bench.toml").read_text("utf-8")


@pytest.mark.parametrize(
    ("bench", "module"),
    [
        ("b1500", "pulser = 101, selector = 0"),
        ("b1500-wgfmu", "wgfmu = { slots = [1, 2] }"),
        ("k4200", "pulser = 1"),
        ("k2400", "MODEL 2400"),
        ("k2450", "command set: SCPI"),
        ("k2600", "smu 2: channel B"),
    ],
)
def test_each_instrument_is_recognised_and_the_proposal_measures_a_resistor(
    cli, serving, monkeypatch, bench, module
):
    if bench == "k4200":  # on Ethernet it ignores the usual question, until that times out
        monkeypatch.setattr("instruments.transport.link.REPLY_TIMEOUT", 1.0)
    served = serving(f"sim:{bench}:resistor")
    _, text = init(cli, *served.addresses.values())
    assert module in text
    proposed, real = (read_bench(name) for name in ("bench.toml", f"sim:{bench}:resistor"))
    models = [sorted(each.spec.model for each in spec.instruments()) for spec in (proposed, real)]
    assert models[0] == models[1]
    for name in ("top", "bottom"):
        assert proposed.layout.terminals[name].smu == real.layout.terminals[name].smu
    Path("sim.toml").write_text(
        f'simulated = true\nsimulation.device = "resistor"\n{text}', "utf-8"
    )
    assert cli("doctor", "--bench", "sim.toml", "--resistor", "10k").code == 0


def test_the_capacitance_unit_is_offered_without_the_unsupported_scuu(cli, serving):
    _, text = init(cli, *serving("sim:b1500:fe-capacitor").addresses.values())
    assert 'cmu = "high"' in text
    assert "SCUU" not in text


def test_a_second_source_meter_is_offered_for_a_gate(cli, serving):
    meters = [serving(f"sim:{model}:resistor").addresses[model] for model in ("k2450", "k2400")]
    _, text = init(cli, *meters, others=["--hand-set"])
    assert 'top = { smu = "k2450.1" }\nbottom = "ground"' in text
    assert '# gate = { smu = "k2400.1" }' in text
    assert read_bench("bench.toml").file.thermal.model == "hand-set"


def test_an_unknown_instrument_is_named_and_no_file_is_written(cli, serving):
    served = serving("sim:k2450:resistor")
    served.rig.emulators["k2450"].identity = "ACME,Model 9,1,1.0"
    outcome = cli("init", "--address", served.addresses["k2450"])
    assert (outcome.code, Path("bench.toml").exists()) == (2, False)
    assert "'ACME,Model 9,1,1.0', which labctl has no driver for" in outcome.err
