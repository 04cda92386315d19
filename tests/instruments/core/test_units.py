from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from instruments.core.errors import Refused
from instruments.core.units import format_quantity, parse_quantity
from procedures.framework.parameters import Count, Quantities


@pytest.mark.parametrize(
    ("text", "unit", "value"),
    [
        ("100ns", "s", 1e-7),
        ("50 uA", "A", 5e-5),
        ("50 µA", "A", 5e-5),
        ("50\u00a0μA", "A", 5e-5),
        ("1e-9", "A", 1e-9),
        ("−1.5 V", "V", -1.5),
        (".5v", "V", 0.5),
        ("10k", "ohm", 1e4),
        ("2.2 MΩ", "ohm", 2.2e6),
        ("1 ms", "s", 1e-3),
        ("1 mS", "S", 1e-3),
        ("10 h", "s", 36000),
        ("2 min", "s", 120),
        ("-40 °C", "degC", -40),
        ("2 %", "", 0.02),
        ("100 ua", "A", 1e-4),
        ("100 UA", "A", 1e-4),
        ("2 ma", "A", 2e-3),
        ("100 NS", "s", 1e-7),
        ("5 MIN", "s", 300),
        ("10 KOHM", "ohm", 1e4),
        ("10K", "ohm", 1e4),
        ("1 MOHM", "ohm", 1e6),
        ("1 khz", "Hz", 1e3),
    ],
)
def test_values_read_as_typed(text, unit, value):
    assert parse_quantity(text, unit) == value


@pytest.mark.parametrize(
    ("text", "unit"), [("1 mhz", "Hz"), ("1 Ma", "A"), ("1 MS", "s"), ("5 uS", "s"), ("5 us", "S")]
)
def test_a_wrong_case_that_could_change_the_meaning_is_refused(text, unit):
    with pytest.raises(Refused, match="wrong unit"):
        parse_quantity(text, unit)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("1uA", "wrong unit"),
        ("1,5 V", "comma"),
        ("1 500", "wrong unit"),
        ("2*3", "wrong unit"),
        ("nan", "not a number"),
        ("10⁶", "not a number"),
        (float("nan"), "finite"),
        ("1e999", "finite"),
        (True, "not a number"),
    ],
)
def test_anything_else_is_refused(value, cause):
    with pytest.raises(Refused, match=cause):
        parse_quantity(value, "V")


@given(st.text("0123456789+-.,eE munkMVAµ %:") | st.text())
def test_any_text_gives_a_finite_number_or_a_refusal(text):
    try:
        assert abs(parse_quantity(text, "V")) < float("inf")
    except Refused as refusal:
        assert text in str(refusal) or repr(text) in str(refusal)


@given(st.floats(1e-18, 1e12), st.sampled_from(["V", "s", "ohm", "S", ""]))
def test_formatted_values_read_back(value, unit):
    assert parse_quantity(format_quantity(value, unit), unit) == pytest.approx(
        value, rel=1e-3, abs=0
    )


def test_lists():
    volts = Quantities("", "V")
    assert volts.convert("0V,100mV,1 V") == (0, 0.1, 1)
    assert volts.convert("1:3:3") == (1, 2, 3)
    assert volts.convert("10mV:1V:3:log") == (0.01, 0.1, 1)
    assert volts.convert([1, "2 V"]) == (1, 2)


@pytest.mark.parametrize("text", ["1,5 V", "0,5 V", "0,5V"])
def test_a_decimal_comma_never_becomes_a_list(text):
    with pytest.raises(Refused, match="ambiguous"):
        Quantities("", "V").convert(text)


def test_counts_are_whole():
    assert Count("").convert("1e6") == Count("").convert("1M") == 10**6
    with pytest.raises(Refused, match="whole"):
        Count("").convert(2.5)


@given(
    st.from_regex(r"[-+]?\d{0,3}\.?\d*(e-?\d+)? ?[kmu]?(V|h|d|min|%|ohm|C)?", fullmatch=True)
    | st.integers().map(lambda n: n**99)
    | st.floats()
    | st.fractions(),
    st.sampled_from(["V", "s", "ohm", "degC", ""]),
)
def test_any_value_in_any_unit_gives_a_finite_number_or_a_refusal(value, unit):
    with suppress(Refused):
        number = parse_quantity(value, unit)
        assert abs(number) < float("inf")
        assert isinstance(format_quantity(number, unit), str)
