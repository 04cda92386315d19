"""The Runs tab: finding, comparing, labelling, handing over and resuming."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PyQt6.QtWidgets import QFileDialog

import labctl


def resistor(**values):
    return labctl.run("iv", "sim:b1500:resistor", seed=1, **{"stop": 1, "points": 5} | values)


def browsing(user, count):
    user.window.tabs.setCurrentWidget(browser := user.window.browser)
    user.until(lambda: browser.count.text().startswith(f"{count} of {count} in"))
    return browser


def column(browser, heading):
    runs = browser.list.runs
    place = [each.heading for each in runs.listing.columns].index(heading)
    return [runs.text(row, place) for row in range(runs.rowCount())]


def save_as(user, name):
    (dialog,) = (each for each in user.window.findChildren(QFileDialog) if each.isVisible())
    user.window.progress.clearMessage()
    dialog.selectFile(str(path := Path(name).resolve()))
    dialog.filesSelected.emit([str(path)])
    dialog.close()
    user.until(lambda: user.window.progress.currentMessage().startswith("Wrote"))
    return path


def export(user, entry, name):
    menu = user.window.browser.export.menu()
    next(each for each in menu.actions() if each.text().startswith(entry)).trigger()
    return save_as(user, name)


def test_the_list_shows_what_differs_and_is_searched_and_sorted(start):
    for stop in (2, 0.5, 1):
        resistor(stop=stop, sample="W3")
    Path("runs/other.h5").write_text("not a run")
    user = start()
    browser = browsing(user, 3)
    assert column(browser, "Stop") == ["1 V", "500 mV", "2 V"]  # the newest first
    kilohms = [float(each.removesuffix(" kΩ")) for each in column(browser, "Resistance")]
    assert kilohms == pytest.approx([10] * 3, rel=0.01)
    headings = [each.heading for each in browser.list.listing.columns]
    assert "Points" not in headings

    browser.list.selectRow(0)
    (chosen,) = browser.list.selected()
    browser.list.top.sectionClicked.emit(headings.index("Stop"))
    user.until(lambda: column(browser, "Stop") == ["500 mV", "1 V", "2 V"])
    browser.search.setText("w3 stop>600mV")
    user.until(lambda: browser.count.text() == "2 of 3 in runs")
    assert browser.list.selected() == [chosen]
    browser.search.setText("stpo>1")
    user.until(lambda: "stop" in browser.mistake.text())


def test_the_list_follows_new_runs_deleted_files_and_the_data_folder(start):
    first = resistor().path
    copy = Path(shutil.copy(first, first.with_name("copy.h5")))
    user = start()
    browser = browsing(user, 2)
    user.run("iv", stop="1 V", points="3")
    user.until(lambda: browser.count.text() == "3 of 3 in runs")
    copy.unlink()
    user.window.tabs.setCurrentWidget(user.window.measure)
    browsing(user, 2)
    resistor(out="elsewhere")
    user.window.tabs.setCurrentWidget(user.window.measure)
    user.window.station.store_in(Path("elsewhere"))
    assert browsing(user, 1).list.folder.name == "elsewhere"


def test_runs_are_compared_by_what_changed_and_handed_over(start):
    for seed, compliance in enumerate(("50 uA", "200 uA")):
        values = {"points": 31, "cycles": 3, "set_compliance": compliance}
        labctl.run("iv", "sim:b1500:rram", seed=seed, device=f"A{seed}", **values)
    user = start()
    browser = browsing(user, 2)
    browser.list.selectAll()
    view = browser.comparison
    user.until(lambda: view.grid.shown)
    (canvas,) = view.grid.shown
    assert [name for *_, name in canvas._key_entries] == ["set compliance:", "50 µA", "200 µA"]

    user.pick(view.boxes["kind"], "CDF")
    user.pick(view.boxes["y"], "LRS")
    user.until(lambda: view.save.isEnabled() and "LRS" in canvas.panel.x.quantity)
    low, high = (np.median(x) for x, _ in canvas.drawn)
    assert low > high  # a lower compliance leaves a thinner filament
    view.save.click()
    picture = save_as(user, "cdf.svg").read_text("utf-8")
    assert "simulated" in picture.lower() and 'width="252.28' in picture  # 89 mm

    assert "xl/workbook.xml" in zipfile.ZipFile(export(user, "Workbook, for", "a.xlsx")).namelist()
    assert export(user, "MAT", "a.mat").read_bytes().startswith(b"MATLAB")
    assert len((export(user, "Plain CSV", "plain") / "summary.csv").read_text().splitlines()) == 3
    user.pick(view.boxes["kind"], "wafer map")
    user.until(lambda: "No run has a position" in view.grid.hint.text())
    assert not view.save.isEnabled()


def test_labels_are_corrected_and_notes_added_to_finished_runs(start, qtbot):
    runs = [resistor(sample="W2", device=name, notes=f"pad {name}") for name in "AB"]
    user = start()
    browser = browsing(user, 2)
    browser.list.selectAll()
    browser.labels.click()
    user.until(lambda: browser.act.dialog)
    dialog = browser.act.dialog
    assert dialog.fields.values() == {"sample": "W2"}
    dialog.fields.fill({"sample": "W3", "area": "25", "+note": "=scratched"})
    dialog.go.click()
    user.until(lambda: "no device has 25" in dialog.mistake.text())
    assert labctl.load(runs[0].path).sample == "W2"
    qtbot.keyClicks(dialog.fields.fields["area"], " um2\r")
    user.until(lambda: column(browser, "Sample") == ["W3", "W3"])
    for name, run in zip("AB", runs, strict=True):
        labels = {"sample": "W3", "device": name, "notes": f"pad {name}\n=scratched"}
        assert labctl.load(run.path).labels.texts() == labels | {"area": "25 um2"}


def test_a_run_is_reported_and_set_up_again(start):
    stored = resistor(stop="0.25 V")
    user = start()
    browser = browsing(user, 1)
    browser.list.selectRow(0)
    assert "SIMULATED" in export(user, "Report", "report.html").read_text("utf-8")
    assert not browser.resume.isEnabled()
    browser.again.click()
    user.until(user.panel.isVisible)
    assert user.panel.form.kind(None, **user.panel.form.values()).values() == stored.parameters


def test_imports_take_options_and_go_on_past_a_refused_file(start):
    Path("good.csv").write_text("V,I\n0,0\n1,1e-3\n")
    user = start()
    browser = user.window.browser
    browser.act.choose_imports()
    user.window.findChild(QFileDialog).filesSelected.emit(["gone.csv", "good.csv"])
    user.until(lambda: browser.act.dialog)
    browser.act.dialog.fields.fill({"sample": r"W3\a"})
    browser.act.dialog.go.click()
    user.until(lambda: "It is not analysed" in browser.view.results.toPlainText())
    assert labctl.load(browser.view.path).sample == r"W3\a"
    assert user.window.notice.message.text().startswith("Imported 1 of 2 files. ")


def test_a_twin_is_fitted(start):
    labctl.run("pulse", "sim:b1500:fe-diode", seed=1)
    user = start()
    browser = browsing(user, 1)
    browser.list.selectRow(0)
    browser.act.fit_twin()
    user.until(lambda: browser.act.dialog)
    browser.act.dialog.fields.fill({"model": "pulse-response"})
    browser.act.dialog.go.click()
    assert "fitted to simulated data" in save_as(user, "twin.toml").read_text("utf-8")


@pytest.fixture
def counting():
    """A procedure that is cut off after its first checkpoint, and goes on when it is resumed."""

    class Counting(labctl.Procedure):
        name = "counting"
        roles = ("smu",)
        voltage = labctl.Quantity("Bias", "V", 0.5)

        def plan(self):
            return [labctl.Bias("top", self.voltage, 1e-3)]

        def acquire(self):
            if not self.resumption:
                self.checkpoint(count=7)
                raise labctl.Refused("Cut off.")
            self.summary["went_on_from"] = int(self.resumption.state["count"])


@pytest.mark.parametrize("is_live", [False, True])
def test_resuming_is_checked_and_confirmed_like_any_run(start, counting, rigs, live_file, is_live):
    user = start(live_file if is_live else "sim:b1500:resistor")
    window = user.window

    def confirm():
        if is_live:
            user.until(lambda: window.question)
            assert "700 mV" in window.question.text() and user.states()[-1] == "checking"
            window.question.yes.click()

    first = user.run("counting", voltage="0.7")
    confirm()
    user.until(lambda: first.state == "failed")
    browser = browsing(user, 1)
    browser.list.selectRow(0)
    browser.resume.click()
    confirm()
    user.until(lambda: user.states() == ["failed", "finished"])
    resumed = labctl.load(window.queue.jobs[1].path)
    assert (resumed.summary["went_on_from"], Path(resumed.parent)) == (7, first.path.resolve())

    browser.resume.click()
    user.until(lambda: "nothing to resume" in window.notice.message.text())
