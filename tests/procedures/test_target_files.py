"""Each target goes to the cell that its place in the file names, or the file is refused."""

from pathlib import Path

import numpy as np
import pytest

from labctl import Refused
from procedures.arrays.target_files import read_targets

_ = np.nan


def read(text, unit=""):
    Path("t.csv").write_bytes(text.encode())
    return read_targets(Path("t.csv"), unit, (3, 3)).reshape(3, 3)


@pytest.mark.parametrize(
    "text",
    [
        "0.2,0.3,0.4,\n0.5,0.6,0.2,\n",
        "0,2;0,3;0,4\n0,5;0,6;0,2\n",
        "0,2\t0,3\t0,400\n0,5\t0,6\t0,2\n\t\n",
        '"0,2","0,3","0,4"\n"0,5","0,6","0,2"',
        "0.2,0.3,0.4\r\r\n0.5,0.6,0.2\r\r\n",
        "sep=;\n0.2;0.3;0.4\n0.5;0.6;0.2\n",
        '# layer 1; "final\n\n20 % 30 % 40 %\n# second row\n .5  .6  .2\n\n',
    ],
)
def test_one_matrix_in_many_spellings(text):
    np.testing.assert_allclose(read(text), [[0.2, 0.3, 0.4], [0.5, 0.6, 0.2], [_, _, _]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,0\n,\n0,1", [[1, 0, _], [_, _, _], [0, 1, _]]),
        ("\t\n1\t0\n\t1", [[_, _, _], [1, 0, _], [_, 1, _]]),
        ('1\n""\n0\n1', [[1, _, 0], [1, _, _], [_, _, _]]),
        ('1\n0\n""\n""\n', [[1, 0, _], [_, _, _], [_, _, _]]),
        ("1\nNaN\n0", [[1, _, _], [_, _, _], [0, _, _]]),
    ],
)
def test_blanks_keep_their_places(text, expected):
    np.testing.assert_equal(read(text), expected)


def test_a_unit_may_follow_a_space_in_a_list():
    np.testing.assert_equal(read("50 uS\n60 µS\n", "S")[:, 0], [50e-6, 60e-6, _])


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#WERT!", "#¡VALOR!", "#Error", "#####"])
@pytest.mark.parametrize("rest", ["", ",0.4", " 0.4"])
def test_a_spreadsheet_error_is_named(error, rest):
    with pytest.raises(Refused, match="row 2, column 1"):
        read(f"0.2{rest}\n{error}{rest}\n0.6{rest}\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0.2\n\n0.6", "line 2 has no targets"),
        ("\n0.2\n0.6", "line 1 has no targets"),
        ("0.2,0.2\n\n0.6,0.6", "line 2 has no targets"),
        ("0.2,0.2\n# 0.4,0.4\n0.6,0.6", "line 2 has no targets"),
        ("1,234;1,500", "has a comma"),
        ("1,,\n" * 4, "4 × 2"),
    ],
)
def test_what_could_be_read_two_ways_is_refused(text, words):
    with pytest.raises(Refused, match=words):
        read(text)
