"""The Recipes tab, and recipes in the queue."""

import re
import tomllib
from pathlib import Path

import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QFileDialog, QPushButton

import labctl
from labctl.benches.serving import serve
from labctl.services.messages import Dismissal
from labctl.services.recipe_checks import stored_campaign
from labctl.storage.bundled_data import data_folder

LIMITS = """
[device]
read = { voltage = "0.1 V", compliance = "100 uA" }
limits = { top = { voltage = ["-2 V", "2 V"], current = "1 mA" } }
"""
SWEEP = (
    '[[step]]\nprocedure = "iv"\nparameters = { stop = "1 V", points = 3, compliance = "1 mA" }\n'
)
HOLD = '[[step]]\nprocedure = "hold"\n'
TWO = 'devices = ["A1", "A2"]\n'


def opened(user, text=None):
    tab = user.window.recipes
    user.window.tabs.setCurrentWidget(tab)
    if text is not None:
        Path("mine.toml").write_text(text, "utf-8")
        tab.open(Path("mine.toml"))
    return tab


def verdict(user):
    label = user.window.recipes.run_bar.verdict
    user.until(lambda: label.text() != "Checking…")
    return label.text()


def press(widget, text):
    buttons = widget.findChildren(QPushButton)
    next(each for each in buttons if each.text().replace("&", "") == text).click()


def asked(user, words):
    operator = user.window.station.operator
    user.until(lambda: operator.question and words in operator.question.text())
    return operator.question


def confirm(user):
    user.until(lambda: user.window.question)
    text = user.window.question.text()
    user.window.question.yes.click()
    return text


def stored():
    runs = [labctl.load(path) for path in sorted(Path("runs").glob("*/0*.h5"))]
    return [(run.labels.device, run.procedure, run.status) for run in runs]


@pytest.fixture
def live(start, rigs):
    wiring = (data_folder("benches") / "b1500.toml").read_text("utf-8")
    Path("lab.toml").write_text(wiring.replace("simulated = true", "") + LIMITS, "utf-8")
    return start("lab.toml")


def test_a_recipe_is_built_saved_and_opened_again(start, qtbot):
    user = start()
    user.panel.choose("iv", {"stop": "1 V", "points": "3"})
    user.choose("Add to recipe")
    tab = opened(user)
    pages, steps = tab.pages, tab.pages.steps
    steps.picker.chosen.emit("read")
    qtbot.keyClicks(pages.editor.form.fields["read_voltage"], "0.1V")
    steps.up.click()
    steps.list.selectAll()
    steps.loop.click()
    pages.editor.repeat.setValue(3)
    qtbot.keyClick(steps.list, Qt.Key.Key_End)
    pages.editor.start_varying("each_round", "stop")
    pages.editor.varied["stop"].setText("1:x")
    assert "each_round.stop" in verdict(user) and not tab.run_bar.this.isEnabled()
    pages.editor.varied["stop"].setText("0.5:1.5:3")
    pages.setCurrentWidget(pages.devices)
    qtbot.keyClicks(pages.devices.names, "A1..A3")
    pages.setCurrentWidget(pages.settings)
    qtbot.keyClicks(pages.settings.fields.fields["temperatures"], "25 C, 40 C")
    assert verdict(user).startswith("36 runs on 3 devices: 0 V to 1.5 V")
    tab.save(Path("mine.toml"))
    read = {"procedure": "read", "parameters": {"read_voltage": "0.1V"}}
    sweep = {"procedure": "iv", "parameters": {"points": 3}}
    sweep["each_round"] = {"stop": ["500 mV", "1 V", "1.5 V"]}
    assert tomllib.loads(Path("mine.toml").read_text("utf-8")) == {
        "devices": ["A1", "A2", "A3"],
        "temperatures": ["25 C", "40 C"],
        "step": [{"repeat": 3, "step": [read, sweep]}],
    }
    tab.run_bar.dry.click()
    user.until(lambda: tab.dry_run.table.topLevelItemCount() == 3)
    assert [tab.dry_run.table.topLevelItem(2).text(n) for n in (1, 3)] == ["36", "1.5 V"]
    assert not Path("runs").exists()

    steps.remove.click()
    press(tab, "New")
    tab.question.no.click()
    user.window.memory.flush()
    again = opened(start())
    assert again.title.whole == "mine (not saved)" and again.pages.steps.list.count() == 2


def test_looking_at_a_hand_written_plan_changes_nothing_and_bad_text_cannot_run(start):
    text = "# mine\ntemperatures = [25, 40.0]\nprobe_hot = true\nseed = 3\n" + SWEEP.replace(
        'stop = "1 V"', "stop = 1.0, shape = 'DOUBLE'"
    )
    user = start()
    tab = opened(user, text)
    pages = tab.pages
    for place in (1, 2, 3, 0):
        pages.setCurrentIndex(place)
    assert tab.recipe.draft.text() == text and pages.editor.form.values()["shape"] == "double"
    pages.editor.form.fields["points"].setText("5")
    plan = tomllib.loads(text.replace("points = 3", "points = 5"))
    assert tomllib.loads(tab.recipe.draft.text()) == plan
    pages.setCurrentWidget(pages.text)
    pages.text.appendPlainText("when = alive")
    assert "not valid TOML" in verdict(user) and not tab.run_bar.this.isEnabled()
    tab.save()
    assert Path("mine.toml").read_text() == text


def test_work_by_hand_runs_on_five_devices_as_the_command_would(start, qtbot):
    user = start("sim:b1500:rram-pristine")
    window = user.window
    window.tabs.setCurrentWidget(window.hands_on)
    window.hands_on.act("form")
    user.finish()
    press(window.hands_on, "Save as a recipe…")
    tab = window.recipes
    dialog = tab.findChild(QFileDialog)
    dialog.selectFile(str(Path("window.toml").resolve()))
    dialog.accept()
    assert labctl.read_plan("window.toml").steps[0].when == "pristine"
    tab.pages.setCurrentWidget(tab.pages.devices)
    tab.pages.devices.count_up.click()
    assert verdict(user).startswith("10 runs on 5 devices")
    tab.recipe.draft.top.set("seed", 5)
    tab.recipe.draft.top.steps[1].set_within("parameters", "cycles", 1)  # quicker to simulate
    for _ in range(2):
        tab.run_bar.all.click()
    user.finish()
    assert len(stored()) == 10 and window.labels_bar.place() == ("", "A5")

    by_command = labctl.run_plan(
        tab.recipe.plan().model_copy(update={"devices": [{"device": "A1"}]}),
        "sim:b1500:rram-pristine",
        out="command",
    ).summary["runs"]
    results = tab.results
    assert [results.outcomes.rows[run] for run in (1, 2)] == by_command
    user.until(lambda: results.heading.whole == "window (SIMULATED): 10 finished")
    user.pick(results.stage, "1  Forming")
    user.pick(results.finding, "Forming voltage")
    volts = [results.outcomes.rows[n]["summary"]["forming_voltage_V"] for n in range(1, 11, 2)]
    tiles = results.map.tiles
    assert [tile.text for tile in tiles] == [f"−{-each:.3g} V" for each in volts]
    assert tiles[volts.index(min(volts))].colour == "#440154"
    middle = results.map.areas()[2].center().toPoint()
    qtbot.mouseClick(results.map, Qt.MouseButton.LeftButton, pos=middle)
    assert results.runs.headerItem().text(0) == "Runs of A3"
    tab.open_asked.connect((paths := []).append)
    results.runs.itemActivated.emit(results.runs.topLevelItem(0), 0)
    assert [path.name for path in paths] == ["0005_A3_forming.h5"]
    assert window.tabs.currentWidget() is window.browser


def test_a_live_recipe_asks_first_and_has_probes_moved_only_at_rest(live, rigs):
    tab = opened(live, TWO + 'temperatures = ["120 C"]\n' + SWEEP)
    verdict(live)
    tab.run_bar.all.click()
    live.until(lambda: live.window.question)
    live.window.question.no.click()
    assert not live.window.queue.jobs and not Path("runs").exists()
    tab.run_bar.all.click()
    assert "This applies 0 V to 1 V, up to 1 mA to A1, A2." in confirm(live)
    press(asked(live, "Outputs are off. Move the probes to A1."), "Check the contact")
    question = asked(live, "Move the probes to A2.")
    assert rigs[0].circuit.temperature == pytest.approx(298.15, abs=1)
    question.close()  # as Esc does
    live.finish()
    assert live.states() == ["finished", "paused"] and stored() == [("A1", "iv", "finished")]

    live.until(tab.results.resume.isEnabled)
    tab.results.resume.click()
    assert "the rest of the recipe “mine”" in confirm(live)
    asked(live, "Move the probes to A2.")
    live.window.outputs_off()
    live.finish()
    assert live.window.station.operator.question is None and len(stored()) == 1
    live.window.queue.resume()
    confirm(live)
    press(asked(live, "Move the probes to A2."), "Check the contact")
    live.finish()
    assert stored() == [("A1", "iv", "finished"), ("A2", "iv", "finished")]
    live.until(lambda: not live.window.station.measuring.busy)
    assert not tab.results.outcomes.left_to_do


def test_a_window_that_dies_at_a_question_leaves_the_next_device_alone(live):
    tab = opened(live, TWO + SWEEP)
    verdict(live)
    tab.run_bar.all.click()
    confirm(live)
    press(asked(live, "to A1."), "Check the contact")
    asked(live, "to A2.")
    live.window.station.measuring._send(Dismissal())
    live.until(lambda: live.window.station.connection is None)
    (first,) = Path("runs").glob("*/plan.h5")
    assert stored() == [("A1", "iv", "finished")] and labctl.load(first).status == "aborted"


def test_nobody_is_sent_to_the_probes_while_outputs_may_be_on(live, rigs, hold):
    window, tab = live.window, opened(live, TWO + HOLD)
    verdict(live)
    tab.run_bar.all.click()
    confirm(live)
    press(asked(live, "to A1."), "Check the contact")
    live.until(lambda: window.station.feed)
    rigs[0].analyser.inject("unplugged")
    hold.set()
    live.finish()
    assert live.states() == ["failed", "failed"] and window.alarm.isVisible()
    assert window.station.operator.question is None and not window.queue.probe_request


def test_this_device_the_next_and_a_run_behind_them(live):
    window, tab = live.window, opened(live, SWEEP)
    window.labels_bar.fields["device"].setText("d09")
    verdict(live)
    tab.run_bar.this.click()
    confirm(live)
    press(asked(live, "to d09."), "Skip this device")
    live.finish()
    tab.run_bar.next.click()
    confirm(live)
    question = asked(live, "to d10.")
    live.run("read")
    confirm(live)
    press(question, "Check the contact")
    live.until(lambda: window.queue.probes_may_move)
    assert "Move the probes to 'd09'" in window.queue.probe_request
    assert stored() == [("d10", "iv", "finished")] and window.labels_bar.place()[1] == "d10"


@pytest.mark.parametrize("way", ["pause", "abort", "crash"])
def test_a_stopped_recipe_goes_on_after_a_restart_and_repeats_nothing(start, hold, way):
    user = start()
    window, tab = user.window, opened(user, TWO + SWEEP + HOLD + SWEEP)
    verdict(user)
    tab.run_bar.all.click()
    user.until(lambda: window.station.feed and window.station.job.kind.name == "hold")
    if way == "crash":
        window.station.measuring._send(Dismissal())
    else:
        {"pause": window.queue.pause, "abort": window.station.abort}[way]()
    if way in ("pause", "crash"):
        user.qtbot.wait(150)
        assert user.states() == ["finished", "running", "running"]
        hold.set()
    user.finish()
    ending = "finished" if hold.is_set() else "aborted"
    assert stored() == [("A1", "iv", "finished"), ("A1", "hold", ending)]
    if way != "crash":
        window.saved_queue.save()

    hold.set()
    later = start()
    assert later.states() == ["paused"]
    later.window.queue.resume()
    later.finish()
    finished = [run[:2] for run in stored() if run[2] == "finished"]
    assert finished == [(each, name) for each in ("A1", "A2") for name in ("iv", "hold", "iv")]


def test_earlier_results_open_with_their_places(start):
    Path("wafer.csv").write_text("device,x,y\nA,0,0\nB,2,1\n")
    Path("plan.toml").write_text('devices = "wafer.csv"\n' + SWEEP)
    labctl.run_plan("plan.toml", "sim:b1500:resistor", out="night")
    user = start()
    results = opened(user).results
    results.open(Path("night/plan.h5"))
    user.until(lambda: results.map.tiles)
    assert [tile[:2] for tile in results.map.tiles] == [("A", "10 kΩ"), ("B", "10 kΩ")]
    first, second = results.map.areas()
    assert first.top() > second.top() and second.left() - first.right() > first.width()
    assert not results.resume.isEnabled()


def test_each_cell_of_an_array_has_a_tile(start):
    user = start("sim:b1500-9x3:transistor")
    tab = opened(user, 'cells = "all"\n[[step]]\nprocedure = "transfer"\nparameters.points = 3\n')
    assert verdict(user).startswith("27 runs")
    tab.run_bar.this.click()
    user.finish()
    _, outcomes = stored_campaign(tab.results.outcomes.folder / "plan.h5")
    assert [site.name for site in outcomes.sites] == [f"cell {n}" for n in range(27)]
    assert not outcomes.left_to_do


def test_the_queue_counts_its_runs_in_plain_words_and_hands_a_sweep_to_the_recipe(start):
    user = start()
    window, view = user.window, user.window.queue_view
    for stop in ("1", "2"):
        user.panel.choose("iv", {"stop": stop, "compliance": "100uA"})
        user.panel.add.click()
    user.until(lambda: window.tabs.tabText(window.tabs.indexOf(view)) == "Queue (2)")
    window.tabs.setCurrentWidget(view)
    texts = [view.table.index(0, place).data() for place in (0, 1, 4)]
    assert texts == ["Paused", "IV sweep", "Stop 1 V · Compliance 100 µA"]
    view.view.selectAll()
    press(view, "Add to recipe")
    (step,) = window.recipes.recipe.plan().steps
    assert (step.parameters, step.grid) == ({"compliance": "100uA"}, {"stop": [1, 2]})


def test_a_chuck_set_by_hand_is_asked_for_and_never_forgotten(start):
    with serve("sim:b1500:resistor") as emulators:
        emulators.write_bench("served.toml")
        chuck = '[thermal]\nmodel = "hand-set"\nrange = ["20 C", "150 C"]\nsoak = "0 s"\n\n'
        text = re.sub(r"\[thermal\]\n(?:.+\n)*", chuck, Path("served.toml").read_text("utf-8"))
        Path("served.toml").write_text(text, "utf-8")
        user = start("served.toml")
        window, operator = user.window, user.window.station.operator

        def reminded():
            user.until(lambda: operator.reminder and operator.reminder.isVisible())
            assert "TURN THE CHUCK OFF" in operator.reminder.text()
            operator.reminder.close()

        hot = {"stop": "1 V", "points": "3", "temperature": "85 C"}
        for stop in (window.outputs_off, lambda: operator.question.close()):
            job = user.run("iv", **hot)
            asked(user, "Set the chuck to 85 °C")
            stop()
            user.finish()
            assert job.state == "aborted" and operator.question is None
            reminded()
        job = user.run("iv", **hot)
        press(asked(user, "Set the chuck to 85 °C"), "Ready")
        user.finish()
        assert labctl.load(job.path).summary["temperature_degC"] == 85
        reminded()

        tab = opened(user, 'devices = ["A1"]\ntemperatures = ["85 C"]\n' + SWEEP)
        verdict(user)
        tab.run_bar.all.click()
        press(asked(user, "Turn the chuck off."), "Ready")
        press(asked(user, "Move the probes to A1."), "Check the contact")
        press(asked(user, "Set the chuck to 85 °C"), "Ready")
        user.finish()
        assert stored() == [("A1", "iv", "finished")]
        reminded()
        window.release()
