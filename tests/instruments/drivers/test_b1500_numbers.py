import numpy as np
import pytest

from instruments.b1500.replies import parse_elements


def parsed(numbers):
    data = ",".join(f"000AI{number}" for number in numbers) + "\r"
    return parse_elements(data.encode(), 1).values[:, 0]


@pytest.mark.parametrize(("powers", "error"), [(range(-16, 17), 0), (range(-99, 97), 5e-16)])
def test_numbers_in_every_layout_are_as_python_reads_them(powers, error):
    rng, numbers = np.random.default_rng(1), []
    for power in powers:
        for point in (1, 2, 3):
            for sign in "+-":
                digits = f"{rng.integers(10**7):07}"
                numbers.append(f"{sign}{digits[:point]}.{digits[point:]}E{power:+03}")
    np.testing.assert_allclose(parsed(numbers), [float(each) for each in numbers], rtol=error)


@pytest.mark.parametrize("other", [" 1.500000E-03", "+1500.000E-06", "+1.500000e-03"])
def test_an_unexpected_layout_is_still_read(other):
    assert parsed(["+2.000000E+00", other]).tolist() == [2, 1.5e-3]


@pytest.mark.parametrize("place", range(13))
def test_a_garbled_character_gives_no_number(place):
    number = "+1.234567E-05"
    with pytest.raises(ValueError, match="convert"):
        parsed([number[:place] + "/" + number[place + 1 :]])
