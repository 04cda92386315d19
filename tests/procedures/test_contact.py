import pytest

import labctl


def test_a_resistor_is_in_contact_at_its_own_resistance():
    run = labctl.run("contact", "sim:b1500:resistor", seed=1)
    assert run.summary["outcome"] == "in contact" and run.streams["zero"].rows == 0
    assert run.summary["resistance_ohm"] == pytest.approx(1e4, rel=0.02)


def test_a_pristine_cell_proves_the_contact_at_the_read_voltage():
    run = labctl.run("contact", "sim:b1500:rram-pristine", seed=1)
    assert run.summary["outcome"] == "in contact" and "resistance_ohm" not in run.summary
    assert abs(run.streams["reads"]["voltage"]).max() == pytest.approx(0.2, abs=1e-3)
