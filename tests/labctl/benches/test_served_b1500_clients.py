"""Other people's B1500A drivers, unmodified, measure a served 10 kΩ resistor."""

import time
from pathlib import Path

import numpy as np
import pytest
from pymeasure.instruments.agilent import AgilentB1500

QCODES_BENCH = Path(__file__).parents[3] / "examples/benches/served-for-qcodes.toml"
OHMS = 10e3


@pytest.fixture
def pymeasure(serving, cleanup):
    b1500 = AgilentB1500(serving().addresses["b1500"], visa_library="@py", timeout=10_000)
    cleanup.callback(b1500.adapter.close)
    b1500.initialize_all_smus()
    b1500.data_format(21, 1)
    b1500.smu1.enable()
    b1500.smu2.enable()
    return b1500


@pytest.fixture
def qcodes(serving, cleanup):
    from qcodes.instrument_drivers.Keysight.keysightb1500 import KeysightB1500

    b1500 = KeysightB1500("b1500", serving(QCODES_BENCH).addresses["b1500"], visalib="@py")
    cleanup.callback(b1500.close)
    b1500.enable_channels([1, 2])
    return b1500


def read_points(b1500, count):
    """pymeasure's `read_data` calls a method that pandas 3 no longer has."""
    return np.array([[value for *_, value in b1500.read_channels(2)] for _ in range(count)])


def test_pymeasure_spot(pymeasure):
    pymeasure.smu1.force("VOLTAGE", 0, 0.5, 1e-3)
    pymeasure.meas_mode("SPOT", pymeasure.smu1, pymeasure.smu2)
    pymeasure.send_trigger()
    time.sleep(0.05)  # the data is ready first, yet the reply to *OPC? must come before it
    pymeasure.check_idle()
    top, bottom = read_points(pymeasure, 1)[0]
    assert (top, bottom) == pytest.approx((0.5 / OHMS, -0.5 / OHMS), rel=0.003)


def test_pymeasure_staircase(pymeasure):
    pymeasure.meas_mode("STAIRCASE_SWEEP", pymeasure.smu1)
    pymeasure.smu1.adc_type = "HRADC"
    pymeasure.sweep_timing(0, 0.01)
    pymeasure.smu1.staircase_sweep_source("VOLTAGE", "LINEAR_SINGLE", 0, -1, 1, 21, 1e-3)
    pymeasure.clear_buffer()
    pymeasure.send_trigger()
    pymeasure.check_idle()
    current, voltage = read_points(pymeasure, 21).T
    assert voltage == pytest.approx(np.linspace(-1, 1, 21))
    assert current == pytest.approx(voltage / OHMS, abs=2e-7)


def test_pymeasure_sampling(pymeasure):
    pymeasure.meas_mode("SAMPLING", pymeasure.smu1)
    pymeasure.sampling_mode = "LINEAR"
    pymeasure.sampling_timing(0, 0.005, 10)
    pymeasure.sampling_auto_abort(False, post="BIAS")
    pymeasure.smu1.sampling_source("VOLTAGE", "Auto Ranging", 0, 0.1, 1e-4)
    pymeasure.send_trigger()
    index, current = read_points(pymeasure, 10).T
    assert list(index) == list(range(1, 11))
    assert current == pytest.approx([0.1 / OHMS] * 10, rel=0.003)


def test_qcodes_spot(qcodes):
    from qcodes.instrument_drivers.Keysight.keysightb1500.constants import VOutputRange

    qcodes.smu1.source_config(VOutputRange.AUTO, compliance=1e-3)
    qcodes.smu1.voltage(0.5)
    assert qcodes.smu1.current() == pytest.approx(0.5 / OHMS, rel=0.003)
    assert qcodes.smu1.voltage() == pytest.approx(0.5, rel=0.003)


def test_qcodes_staircase(qcodes):
    from qcodes.instrument_drivers.Keysight.keysightb1500.constants import MM, IMeasRange

    qcodes.smu1.setup_staircase_sweep(0, 0.8, 9, i_comp=1e-4, i_meas_range=IMeasRange.FIX_100uA)
    qcodes.set_measurement_mode(MM.Mode.STAIRCASE_SWEEP, channels=[1])
    qcodes.run_iv_staircase_sweep.set_names_labels_and_units(["current"], ["Current"], ["A"])
    (current,) = qcodes.run_iv_staircase_sweep()
    assert current == pytest.approx(np.linspace(0, 0.8, 9) / OHMS, abs=2e-7)


def test_qcodes_sampling(qcodes):
    from qcodes.instrument_drivers.Keysight.keysightb1500.constants import MM, VOutputRange

    qcodes.smu1.timing_parameters(0, 0.01, 10)
    qcodes.smu1.measurement_mode(MM.Mode.SAMPLING)
    qcodes.smu1.source_config(VOutputRange.AUTO, compliance=1e-4)
    qcodes.smu1.voltage(0.2)
    trace = qcodes.smu1.sampling_measurement_trace()
    assert trace == pytest.approx([0.2 / OHMS] * 10, rel=0.003)
