"""Forms, presets and runs that labctl 0.2.0 kept."""

import gzip
from pathlib import Path

import labctl
from labctl.gui.memory import Memory


def test_old_values_are_read_for_the_connected_device_and_new_ones_as_typed(start, tmp_path):
    memory = Memory(tmp_path / "settings.ini")
    memory.set("values/iv", {"stop": "1.2 V", "negative_stop": "-1 V"})
    memory.set("presets/iv", {"gentle": {"compliance": "100uA"}, "bad": {"negative_stop": "x"}})
    memory.set("presets/endurance", {"dc": {"set_compliance": "100uA", "settle": "10m"}})
    user = start("sim:b1500:resistor")
    panel = user.panel
    assert panel.form.values() == {"set_voltage": "1.2 V", "reset_voltage": "-1 V"}
    assert "negative_stop=-1V is now" in user.window.notice.message.text()
    user.connect("sim:b1500:rram")
    assert panel.form.values() == {
        "first": "reset",
        "reset_voltage": "1.2 V",
        "set_voltage": "-1 V",
    }

    panel.presets.load("bad")
    assert "negative_stop: 'x' is not a number" in user.verdict()
    assert not panel.run.isEnabled()
    panel.presets.load("gentle")
    assert panel.form.values() == {"set_compliance": "100 µA", "reset_compliance": "100 µA"}

    panel.form.fill({"compliance": "100uA"})
    panel.presets.save("gentle")
    panel.presets.load("gentle")
    panel.choose("iv")
    assert "ambiguous" in user.verdict()
    panel.presets.delete("gentle")
    assert panel.presets.names() == ["bad"]

    panel.choose("endurance")
    panel.presets.load("dc")
    assert panel.form.values() == {"mode": "dc", "set_compliance": "100uA", "settle": "10ms"}


def test_an_old_run_fills_the_form_with_what_it_applied(start):
    packed = Path(__file__).parents[2] / "stored" / "iv-0.2.0.h5.gz"
    Path("old.h5").write_bytes(gzip.decompress(packed.read_bytes()))
    user = start("sim:b1500:rram")
    user.window.browser.again_asked.emit(labctl.load("old.h5"))
    loop = {"first": "reset", "reset_voltage": "1.2 V", "reset_compliance": "2 mA"}
    loop |= {"set_voltage": "-1.4 V", "set_compliance": "100 µA"}
    assert loop.items() <= user.panel.form.values().items()
    assert user.verdict().startswith("Applies")
