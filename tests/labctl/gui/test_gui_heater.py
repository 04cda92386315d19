"""The window leaves no heater on."""

from pathlib import Path

import pytest

from labctl.storage.bundled_data import data_folder

HOT = {"stop": "0.1 V", "points": "3", "compliance": "100 uA", "temperature": "120 degC"}
LIMITS = '[device.limits]\ntop = { voltage = ["-2 V", "2 V"], current = "1 mA" }\n'


def celsius(rig, after=0):
    rig.clock.wait(after)
    rig.circuit.catch_up(rig.clock.now())
    return rig.circuit.temperature - 273.15


def finish(user):
    user.finish()
    user.until(lambda: not user.window.station.measuring.busy)


def test_the_heater_stays_on_between_runs_and_rests_after_the_last(start, rigs, hold):
    user = start()
    user.run("hold")
    user.run("iv", **HOT)
    user.run("iv", **HOT | {"temperature": ""})
    user.until(lambda: user.states() == ["running", "waiting", "waiting"])
    thermal, heard = rigs[0].emulators["thermal"], []
    write = thermal.write
    thermal.write = lambda data: (heard.append((data, user.states()[-1])), write(data))
    hold.set()
    finish(user)
    assert user.states() == ["finished"] * 3
    assert [state for data, state in heard if b"SETP 25" in data] == ["finished"]
    assert celsius(rigs[0], after=3600) == pytest.approx(25)


@pytest.mark.parametrize("analyser_answers", [True, False])
def test_outputs_off_rests_the_heater(start, rigs, analyser_answers):
    user = start()
    rigs[0].emulators["thermal"].write(b"SETN 0;SETP 120;FLOW 1\n")
    assert celsius(rigs[0], after=3600) == pytest.approx(120)
    if not analyser_answers:
        rigs[0].analyser.inject("unplugged")
    user.window.outputs_off()
    finish(user)
    assert celsius(rigs[0], after=3600) == pytest.approx(25)
    user.window.close()
    finish(user)


def test_probes_are_moved_only_on_a_sample_at_rest(start, rigs):
    wiring = (data_folder("benches") / "b1500.toml").read_text("utf-8")
    Path("lab.toml").write_text(wiring.replace("simulated = true", "") + LIMITS, "utf-8")
    user = start("lab.toml")
    window, said = user.window, []
    queue = window.queue
    queue.changed.connect(lambda: said.append((queue.probe_request, rigs[0].circuit.temperature)))
    for _ in range(2):
        window.labels_bar.step()
        user.panel.choose("iv", HOT)
        user.panel.add.click()
    window.queue.resume()
    user.until(lambda: window.question)
    window.question.yes.click()
    user.until(lambda: said and "Move the probes" in said[-1][0])
    assert user.states() == ["finished", "paused"]
    assert said[-1][1] == pytest.approx(298.15, abs=1)


def test_a_simulated_file_with_real_addresses_is_not_opened(start, monkeypatch):
    opened = []
    monkeypatch.setattr("labctl.benches.visa.open_visa", lambda *given: opened.append(given))
    wiring = (data_folder("benches") / "b1500.toml").read_text("utf-8")
    Path("lab.toml").write_text(wiring + LIMITS, "utf-8")
    window = start("lab.toml").window
    assert "nothing emulates GPIB0::17::INSTR" in window.notice.message.text()
    assert (window.station.connection, opened) == (None, [])
