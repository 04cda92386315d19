"""Sizes that would exhaust the memory are refused before anything is allocated."""

import numpy as np
import pytest

import labctl


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"hidden": 100000}, "104,000,000 weights"),
        ({"hidden": "1:1:500"}, "over 100 layers"),
        ({"hidden": "1,100000,1,100000,1"}, "200,000 neurons"),
        ({"hidden": "1,90000", "batch": 10000}, "Keep batch within 3,323"),
        ({"hidden": 0, "passes": 1000}, "Lower passes"),
    ],
)
def test_a_network_too_large_for_memory_is_refused(values, words):
    images, labels = np.zeros((4000, 28, 28), np.uint8), np.arange(4000) % 256
    np.savez("blank.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    with pytest.raises(labctl.Refused, match=words):
        labctl.run("bayesnn", dataset="blank.npz", placement="software", **values)
