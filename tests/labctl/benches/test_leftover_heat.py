"""A sample that somebody else left hot or cold."""

import pytest

import labctl


def leave_at(served, visa, settings):
    panel = visa(served.addresses["thermal"])
    panel.query(f"{settings};WHAT?")
    an_hour_later(served)
    return panel


def an_hour_later(served):
    with served.station.turn():
        served.station.wait(3600)
        served.rig.circuit.catch_up(served.station.now())
        return served.rig.circuit.temperature - 273.15


@pytest.mark.parametrize("flow", [0, 1])
def test_connecting_sends_it_to_rest_and_leaves_the_air_alone(serving, visa, capsys, flow):
    served = serving()
    leave_at(served, visa, f"SETN 0;SETP 120;FLOW {flow}")
    with labctl.open_bench(served.write_bench("served.toml"), transcript=True) as bench:
        assert an_hour_later(served) == pytest.approx(25)
        run = labctl.run("iv", bench, stop="1 V", points=3)
    assert served.rig.emulators["thermal"].settings["FLOW"] == flow
    assert ("reads 120 °C, and is now set to 25 °C" in capsys.readouterr().err) == bool(flow)
    assert labctl.replay(run.path).streams["iv"].rows == 3


@pytest.mark.parametrize(("celsius", "word"), [(120, "HOT"), (-40, "COLD")])
def test_the_doctor_reports_the_temperature(serving, visa, cli, celsius, word):
    served = serving()
    leave_at(served, visa, f"SETN 0;SETP {celsius};FLOW 1")
    outcome = cli("doctor", "--bench", served.write_bench("served.toml"))
    assert outcome.code == 1
    assert f"FAIL  thermal temperature: {celsius} °C. The sample is {word}." in outcome.out
    an_hour_later(served)
    outcome = cli("doctor", "--bench", "served.toml")
    assert outcome.code == 0
    assert "ok    thermal temperature: 25 °C\n" in outcome.out
