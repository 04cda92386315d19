"""Whole sessions at the window: the queue, faults, live benches and every way out."""

import sys
from pathlib import Path

import numpy as np
import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QApplication, QFileDialog, QMenu

import labctl
from labctl.plugins.procedures import find_procedure
from labctl.services.jobs import QueuedRun


def biased(rig):
    return any(drive.voltage for drive in rig.circuit.drives.values())


def holding(user, rig):
    user.until(lambda: (feed := user.window.station.feed) and feed.progress.activity)
    assert biased(rig)


def press_start(user):
    user.until(lambda: user.window.question)
    user.window.question.yes.click()


def test_the_first_curve_is_one_click_away(start):
    user = start("")
    window = user.window
    assert window.bench_bar.badge.text() == "SIMULATED"
    user.panel.run.click()
    user.until(lambda: window.live.path and len(window.live.plots.contents) == 3)
    window.live.plots.tabs.setCurrentIndex(1)
    run, (canvas,) = labctl.load(window.live.path), window.live.plots.grid.shown
    assert (run.procedure, run.status) == ("iv", "finished")
    assert canvas.drawn[0][1].tolist() == run.streams["iv"]["current"].tolist()
    assert canvas.title.text() == "Current (simulated)"
    assert "On/off ratio" in window.live.results.toPlainText()


def test_queue_three_runs_abort_one_and_reopen_the_files(start, hold):
    user = start()
    window, labels = user.window, user.window.labels_bar
    labels.fields["sample"].setText("<b>W3</b> & co")
    labels.fields["device"].setText("r2c09")
    for name, values in (("iv", {"stop": "1 V"}), ("hold", {}), ("iv", {"stop": "0.5 V"})):
        user.panel.choose(name, values)
        user.panel.add.click()
        labels.step()
    assert user.states() == ["paused"] * 3
    user.until(window.progress.resume.isEnabled)
    window.progress.resume.click()
    user.until(lambda: user.states()[1] == "running")
    user.until(lambda: [each.rows for each in window.live.plots.grid.shown.values()] == [3])
    user.until(lambda: "holding" in (text := window.progress.activity.text()) and "left" in text)
    user.until(window.progress.abort.isEnabled)
    window.progress.abort.click()
    user.finish()

    runs = [labctl.load(job.path) for job in window.queue.jobs]
    assert [run.status for run in runs] == user.states() == ["finished", "aborted", "finished"]
    assert [run.device for run in runs] == ["r2c09", "r2c10", "r2c11"]
    assert runs[1].streams["reads"].rows == 3
    assert runs[2].summary["resistance_ohm"] == pytest.approx(1e4, rel=0.01)

    browser = window.browser
    window.tabs.setCurrentWidget(browser)
    browser.search.setText(f"w3 IV {runs[0].start_time[:4]}")
    user.until(lambda: browser.count.text() == "2 of 3 in runs")
    browser.list.selectAll()
    user.until(lambda: browser.comparison.grid.shown)
    (overlay,) = browser.comparison.grid.shown
    assert sorted(np.nanmax(x) for x, _ in overlay.drawn) == pytest.approx([0.5, 1.0])
    assert "500&nbsp;mV" in overlay.key.text()
    assert "<b>W3</b> & co" in browser.comparison.results.toPlainText()


def test_the_queue_is_edited_while_it_runs(start, hold):
    user = start()
    queue, view = user.window.queue, user.window.queue_view
    user.run("hold")
    user.panel.choose("iv", {"points": "3"})
    user.panel.sweep.setCurrentText("Stop")
    user.panel.sweep_values.setText("100mV:300mV:3")
    user.panel.add.click()
    user.until(lambda: user.states() == ["running"] + ["waiting"] * 3 and len(view.table.jobs) == 4)

    view.view.activated.emit(view.table.index(1, 0))
    form = view.dialog.fields
    assert form.values() == {"stop": "100 mV", "points": "3"}
    for text in ("1,5V", "0.7 V"):
        assert view.dialog.isVisible()
        form.fields["stop"].setText(text)
        assert ("comma" in form.reasons["stop"].text()) == ("," in text)
        view.dialog.go.click()
    assert not view.dialog.isVisible()
    view.view.setCurrentIndex(view.table.index(3, 0))
    queue.move(view.selected()[0], -1)
    queue.remove([queue.jobs[3]])
    user.until(lambda: len(view.table.jobs) == 3)
    assert view.selected() == [queue.jobs[2]]
    hold.set()
    user.finish()
    assert [labctl.load(job.path).parameters["stop"] for job in queue.jobs[1:]] == [0.7, 0.3]


@pytest.mark.parametrize("focus", ["button", "editor", "dialog"])
def test_outputs_off_works_wherever_the_focus_is(start, hold, rigs, qtbot, focus):
    user = start()
    window = user.window
    user.run("hold")
    user.run("iv", stop="1 V")
    holding(user, rigs[0])
    user.activate(window)
    if focus == "button":
        window.bench_bar.off.click()
    elif focus == "editor":
        qtbot.keyClick(window.labels_bar.note.text, Qt.Key.Key_Escape)
    else:
        window.bench_bar.choose_file()
        user.activate(dialog := window.findChild(QFileDialog))
        assert not dialog.isModal()
        qtbot.keyClick(dialog, Qt.Key.Key_Escape, Qt.KeyboardModifier.ShiftModifier)
    user.until(lambda: "are off" in window.progress.currentMessage())
    assert user.states() == ["aborted", "paused"]
    assert not biased(rigs[0])


@pytest.mark.parametrize("opened", ["list", "menu", "dialog"])
def test_esc_closes_what_is_open_and_only_the_next_turns_the_outputs_off(
    start, hold, rigs, qtbot, opened
):
    user = start()
    window = user.window
    user.run("hold")
    user.run("iv", stop="1 V")
    holding(user, rigs[0])
    user.activate(window)
    if opened == "list":
        window.bench_bar.names.showPopup()
        target = window.bench_bar.names.view()
    elif opened == "menu":
        (target := window.findChild(QMenu)).popup(window.pos())
    else:
        window.bench_bar.choose_file()
        user.activate(target := window.findChild(QFileDialog))
    qtbot.keyClick(target, Qt.Key.Key_Escape)
    assert not target.isVisible() and user.states() == ["running", "waiting"]
    user.activate(window)
    qtbot.keyClick(window, Qt.Key.Key_Escape)
    user.until(lambda: user.states() == ["aborted", "paused"])


def test_a_dropped_link_fails_one_run_and_pauses_the_rest(start, rigs):
    user = start()
    rigs[0].analyser.inject("dropped link", after=150)
    first = user.run("iv", stop="1 V", points="5", cycles="100")
    user.run("iv", stop="1 V", points="5")
    user.finish()
    run = labctl.load(first.path)
    assert user.states() == ["failed", "paused"]
    assert run.status == "failed" and 0 < run.streams["iv"].rows < 500
    assert "connection was lost" in user.window.notice.message.text()
    assert "b1500 ✗" in user.window.bench_bar.instruments.whole
    assert not biased(rigs[0])

    user.window.queue.resume()
    user.finish()
    assert user.states() == ["failed", "finished"]
    assert "b1500 ✓" in user.window.bench_bar.instruments.whole


def test_outputs_that_may_be_on_raise_an_alarm_that_another_bench_cannot_clear(start, hold, rigs):
    user = start()
    window = user.window
    user.run("hold")
    holding(user, rigs[0])
    rigs[0].analyser.inject("unplugged")
    window.outputs_off()
    user.until(window.alarm.isVisible)
    assert window.alarm.message.text().startswith("OUTPUTS MAY STILL BE ON")
    user.finish()
    user.connect("sim:b1500:rram")
    window.outputs_off()
    user.until(lambda: "rram are off" in window.progress.currentMessage())
    assert window.alarm.isVisible() and "b1500 ✓" in window.bench_bar.instruments.whole

    user.run("hold", voltage="0.1 V")
    holding(user, rigs[1])
    rigs[1].analyser.inject("unplugged")
    window.close()
    window.closing_question.yes.click()
    user.until(lambda: not window.bench_bar.isEnabled())
    assert window.isVisible() and window.left_unsafe
    assert window.close()


def test_closing_in_mid_sweep_leaves_outputs_off_and_data_saved(start, rigs):
    user = start()
    job = user.run("iv", start="0.5 V", stop="1 V", points="11", cycles="1e6")
    waiting = user.run("iv", stop="1 V")
    user.until(lambda: any(each.rows for each in user.window.live.plots.contents))
    seen = user.window.live.plots.contents[0].rows
    user.window.close()
    user.window.closing_question.defaultButton().click()
    assert user.states() == ["running", "waiting"]
    user.window.close()
    user.window.closing_question.yes.click()
    user.until(lambda: not user.window.isVisible())
    run = labctl.load(job.path)
    assert run.status == "aborted" and run.streams["iv"].rows >= seen
    assert not biased(rigs[0])
    assert waiting.path is None and list(Path("runs").iterdir()) == [job.path]


def test_a_live_run_shows_its_stress_and_waits_for_a_yes(start, rigs, live_file):
    user = start(live_file)
    window = user.window
    assert window.bench_bar.badge.text() == "LIVE"
    sent = rigs[0].analyser.messages
    assert "outside the device's limits" in user.fill("iv", stop="3 V", compliance="1 mA")
    assert not user.panel.offer.isVisible()

    values = {"start": "-0.5 V", "stop": "1.5 V", "compliance": "200 uA", "points": "3"}
    user.run("iv", **values)
    user.until(lambda: window.question)
    assert "-500 mV to 1.5 V, up to 200 µA" in window.question.text()
    window.question.defaultButton().click()
    assert user.states() == [] and rigs[0].analyser.messages == sent

    user.run("iv", **values)
    user.until(lambda: window.question)
    window.outputs_off()
    assert window.question is None and user.states() == ["paused"]
    window.labels_bar.step()
    user.panel.add.click()
    window.queue.resume()
    press_start(user)
    user.finish()
    assert user.states() == ["finished", "paused"]
    user.until(lambda: "Move the probes to '1'" in window.probe_request.message.text())
    window.probe_request.button.click()
    assert not window.probe_request.isVisible()
    press_start(user)
    user.finish()

    window.close()
    user.until(lambda: not window.isVisible())
    assert start("").window.station.connection.name.startswith("sim:")


def test_nobody_is_asked_to_move_the_probes_while_outputs_may_be_on(start, rigs, live_file):
    user = start(live_file)
    window = user.window
    for _ in range(2):
        user.panel.choose("iv", {"stop": "0.1 V", "compliance": "1 mA", "points": "3"})
        user.panel.add.click()
        window.labels_bar.step()
    window.queue.resume()
    press_start(user)
    user.until(lambda: window.queue.probes_may_move)
    rigs[0].analyser.inject("unplugged")
    window.outputs_off()
    user.until(window.alarm.isVisible)
    assert not window.probe_request.isVisible()


def test_work_by_hand_is_confirmed_once_for_a_device_and_a_level(start, rigs, live_file):
    user = start(live_file)
    window = user.window

    def is_asked(stop, compliance):
        values = {"stop": stop, "compliance": compliance, "points": "3"}
        job = QueuedRun(find_procedure("iv"), values, window.labels_bar.labels())
        window.queue.run([job], by_hand=True)
        user.until(lambda: window.question or job.state != "checking")
        if asked := bool(window.question):
            press_start(user)
        user.finish()
        return asked

    assert is_asked("1.5 V", "10 uA") and is_asked("0.5 V", "1 mA")
    assert not is_asked("0.1 V", "1 mA") and not is_asked("1.5 V", "10 uA")
    assert is_asked("1.5 V", "1 mA") and is_asked("-0.1 V", "10 uA")
    window.labels_bar.step()
    assert is_asked("0.1 V", "10 uA")


def test_a_note_goes_to_the_run_that_it_was_typed_for_and_to_no_other(start, hold):
    user = start()
    note, short = user.window.labels_bar.note.text, {"stop": "0.1 V", "points": "3"}
    note.setText("fresh tip")
    user.run("hold")
    user.until(lambda: user.states() == ["running"])
    note.setText("bumped the table")
    user.run("iv", **short)
    hold.set()
    user.finish()
    note.setText("looks burnt")
    user.window.labels_bar.step()
    user.run("iv", **short)
    user.finish()
    user.until(lambda: not user.window.station.computing.busy)
    notes = [labctl.load(job.path).notes for job in user.window.queue.jobs]
    assert notes == ["fresh tip\nbumped the table", "looks burnt", ""]


def test_the_queue_survives_a_crash_without_the_run_that_had_begun(start, hold):
    user = start()
    user.window.labels_bar.fields["area"].setText("25 um2")
    for name, values in (("hold", {}), ("iv", {"stop": "0.3 V", "points": "3"})):
        user.panel.choose(name, values)
        user.panel.add.click()
    user.window.saved_queue.save()
    user.window.queue.resume()
    user.until(lambda: user.states() == ["running", "waiting"])

    later = start()
    (job,) = later.window.queue.jobs
    assert job.state == "paused" and "last time: 1." in later.window.notice.message.text()
    later.window.queue.resume()
    later.finish()
    run = labctl.load(job.path)
    assert (run.parameters["stop"], run.labels.fields) == (0.3, {"area": "25 um2"})


def test_a_banner_moves_nothing(start):
    window = start().window
    before = window.tabs.geometry()
    window.notice.say("A long message. " * 30)
    QApplication.processEvents()
    message = window.notice.message
    assert window.tabs.geometry() == before
    assert message.visibleRegion().boundingRect().height() >= message.heightForWidth(
        message.width()
    )


def test_a_missing_instrument_gives_a_message(start, live_file):
    user = start(live_file)
    assert user.window.bench_bar.badge.text() == "NOT CONNECTED"
    banners = user.window.notice.message.text() + user.window.alarm.message.text()
    assert "Check that the instrument is on" in banners
    user.panel.run.click()
    assert user.states() == [] and "No bench is connected" in user.window.notice.message.text()


def test_without_qt_the_command_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "labctl.gui.qt_libraries", None)
    outcome = cli("gui")
    assert outcome.code == 1 and "apt install libegl1" in outcome.err
