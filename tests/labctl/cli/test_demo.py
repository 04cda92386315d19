import html
import re
from pathlib import Path

import labctl


def test_the_report_opens_with_answers_that_its_commands_repeat(cli, monkeypatch):
    monkeypatch.setattr(
        "labctl.demo.tour._NETWORK", "side=7 hidden=0 train_images=3000 test_images=1000 passes=1"
    )
    printed = cli("demo", "--epochs", "1", "--out", "a tour").out
    page = html.unescape(Path("a tour/report.html").read_text("utf-8"))
    opening = page[: page.index("<img")]
    trained = labctl.load("a tour/bayesnn.h5")
    control = labctl.load("a tour/bayesnn-in-software.h5")
    assert "twin.toml" in trained.bench
    assert trained.cost["pulses"] > 0 == control.cost["pulses"]
    for text in (opening, " ".join(printed.split())):
        assert "SIMULATED" in text
        assert f"{100 * trained.summary['test_accuracy']:.1f} % on MNIST" in text
        assert f"software reaches {100 * control.summary['test_accuracy']:.1f} %" in text

    monkeypatch.chdir("a tour")
    words = re.findall(r"labctl (run program [^<]*)", page)[0].split()
    again = cli(*words, "--json").json["summary"]
    assert f"{100 * again['final_yield']:.1f} % of working cells" in opening
