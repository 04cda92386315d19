import numpy as np
import pytest

from simulated_backends.emulators.b1500.formats import FORMATS, DataColumn


def encode(layout, column, value, scale):
    arrays = (np.array([[x]]) for x in (value, scale, 0))
    return FORMATS[layout].encode([column], *arrays)


@pytest.mark.parametrize(
    ("layout", "column", "value", "scale", "expected"),
    [
        (4, DataColumn("I", 1), 100e-12, 1e-9, "D6 13 88 01"),
        (4, DataColumn("Z", 8, adc=2), 9766.0, 1e4, "88 0F A0 08"),
        (14, DataColumn("T", 1), 0.1, 0.0, "03 00 00 00 01 86 A0 01"),
    ],
)
def test_vendor_vectors(layout, column, value, scale, expected):
    assert encode(layout, column, value, scale) == bytes.fromhex(expected)


@pytest.mark.parametrize(
    ("layout", "column", "value", "scale", "expected"),
    [
        (1, DataColumn("I", 4), 9.535e-12, 1e-10, b"NDI+009.535E-12,"),
        (11, DataColumn("I", 2), -5e-9, 1e-4, b"NBI-000.0050E-06,"),
        (11, DataColumn("I", 4), 0.0, 1e-2, b"NDI+00.00000E-03,"),
        (2, DataColumn("T", 1), 999.9999, 0.0, b"+1.00000E+03,"),
    ],
)
def test_ascii_layout(layout, column, value, scale, expected):
    assert encode(layout, column, value, scale) == expected


@pytest.mark.parametrize(
    ("layout", "size", "ending"),
    [
        (1, 2 * 16 + 1, b"\r\n"),
        (5, 2 * 16, b","),
        (15, 2 * 17, b","),
        (22, 2 * 14 + 1, b"\r\n"),
        (25, 2 * 19, b","),
        (3, 2 * 4 + 2, b"\r\n"),
        (4, 2 * 4, b"\x03"),
        (13, 2 * 8 + 2, b"\r\n"),
        (14, 2 * 8, b"\x03"),
    ],
)
def test_sizes_and_endings(live, layout, size, ending):
    data = live.raw(f"FMT {layout}", "TIV 3")
    assert (len(data), data[-len(ending) :]) == (size, ending)


def test_an_eight_byte_sweep(live):
    data = live.raw("FMT 14,1", "MM 2,3;WV 3,1,0,-0.5,1.5,2,1e-3", "XE")
    current, voltage = np.frombuffer(data, "u1,u1,>i4,u1,u1").reshape(2, 2).T
    assert current["f0"].tolist() == [0x81, 0x81]
    amperes = current["f2"] * 10.0 ** (current["f1"] - 20.0) / 1e6
    assert amperes == pytest.approx([-50e-6, 150e-6], rel=0.003)
    assert voltage.tolist() == [(0, 11, -250000, 1, 3), (0, 11, 750000, 2, 3)]


@pytest.mark.parametrize("line", ["TTI 3", "MM 10,3;XE"])
def test_four_bytes_hold_no_time_or_samples(live, line):
    live.write("FMT 3", line)
    assert live.errors() == [650]
