"""Users' text cannot act on the terminal."""

import io
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest

import labctl
from instruments.core.units import parse_quantity
from labctl.terminal import printable, printable_output

HOSTILE = "a\x1b]0;title\x07\x1b[2J\x9b31m\r\x08\u202eb"


def is_harmless(text):
    return not any(unicodedata.category(c) == "Cc" and c not in "\t\n" for c in text)


def test_only_control_characters_are_spelt_out():
    assert is_harmless(printable("".join(map(chr, range(0x3000)))))
    assert printable("5 µA\tΩ 試料\r\n\x1b[0m\u202e") == "5 µA\tΩ 試料\n\\u001b[0m\\u202e"


def test_labels_logs_headings_and_errors_are_shown_and_stored_as_text(cli):
    with (
        labctl.open_bench("sim:b1500:resistor") as bench,
        labctl.session(bench, HOSTILE, {"s": {HOSTILE: HOSTILE}}, out="a.h5") as session,
    ):
        session.log(HOSTILE)
    Path("t.csv").write_text("V,I \x1b[2J\n0,1\n1,2\n")
    for words in (
        ("show", "a.h5"),
        ("show", f"{HOSTILE}.h5"),
        ("import", "t.csv"),
        ("run", "iv", f"stop={HOSTILE}"),
        (HOSTILE,),
    ):
        outcome = cli(*words)
        assert is_harmless(shown := outcome.out + outcome.err) and "\\u001b[2J" in shown
    assert cli("show", "a.h5", "--json").json["procedure"] == HOSTILE


def test_a_traceback_is_harmless_too():
    Path("crash.py").write_text(
        "from labctl import cli\n"
        f"def crash(words): raise RuntimeError({HOSTILE!a})\n"
        "cli._dispatch = crash\n"
        "cli.main()\n"
    )
    shown = subprocess.run([sys.executable, "crash.py"], capture_output=True).stderr.decode()
    assert "RuntimeError: a\\u001b" in shown and "\x1b" not in shown


def test_a_progress_bar_keeps_its_own_escape_codes(monkeypatch):
    from rich.console import Console

    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    with printable_output():
        Console(stderr=True, force_terminal=True, color_system="standard").print("a", style="red")
    assert terminal.getvalue().startswith("\x1b[31ma")


def piped(monkeypatch, encoding, text):
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), encoding))
    with printable_output():
        print(text, end="", flush=True)
    return pipe.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "cp932", "gbk", "ascii"])
def test_no_unit_is_lost_in_a_code_page(monkeypatch, encoding):
    text = "10 kΩ, 5 µA at 85 °C ± 2, 20 µC/cm², 10⁻¹² A/√Hz"
    spelt = "10 kohm, 5 uA at 85 degC +/- 2, 20 uC/cm^2, 10^-12 A/rtHz"
    assert piped(monkeypatch, encoding, text) == spelt
    assert piped(monkeypatch, "utf-8", text) == text


def test_what_is_spelt_out_can_be_typed_back(monkeypatch):
    assert parse_quantity(piped(monkeypatch, "cp1252", "10 kΩ"), "ohm") == 1e4


def test_other_text_is_kept_or_escaped_and_never_a_question_mark(monkeypatch):
    shown = piped(monkeypatch, "cp1252", r"runs\µ-cell é Δσ 試")
    assert shown == r"runs\µ-cell é Deltasigma \u8a66"
