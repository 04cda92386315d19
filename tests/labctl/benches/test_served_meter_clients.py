"""pymeasure's and QCoDeS's drivers for the source meters and the Lake Shore, unmodified."""

import tomllib
from contextlib import closing

import numpy as np
import pytest
from pymeasure.instruments import keithley, lakeshore

from instruments.transport.remote_clock import RemoteClock

R = 1e4
LINES = {"visa_library": "@py", "read_termination": "\n", "write_termination": "\n"}
pytestmark = pytest.mark.filterwarnings("ignore:It is not known whether")


@pytest.fixture
def pymeasure(serving, cleanup):
    def connect(driver, model, name=None, **options):
        served = serving(f"sim:{model}:resistor")
        client = driver(served.addresses[name or model], **LINES | options)
        cleanup.callback(client.adapter.close)
        return client, served

    return connect


@pytest.fixture
def qcodes(serving, cleanup):
    def connect(driver, model, name=None):
        served = serving(f"sim:{model}:resistor")
        client = driver("client", served.addresses[name or model], visalib="@py")
        return cleanup.enter_context(closing(client)), served

    return connect


def test_pymeasure_2400(pymeasure):
    meter, _ = pymeasure(keithley.Keithley2400, "k2400")
    meter.source_mode, meter.compliance_current, meter.source_voltage = "voltage", 1e-4, 0.5
    meter.enable_source()
    assert meter.current == pytest.approx(0.5 / R, rel=0.002)
    meter.source_voltage = 2
    assert meter.current == pytest.approx(1e-4, rel=0.002)
    assert meter.check_errors() == []


def test_pymeasure_2450(pymeasure):
    meter, _ = pymeasure(keithley.Keithley2450, "k2450")
    meter.apply_voltage(compliance_current=1e-4)
    meter.measure_current()
    meter.source_voltage = 0.5
    meter.enable_source()
    assert meter.current == pytest.approx(0.5 / R, rel=0.002)
    meter.source_voltage = 2
    assert meter.current == pytest.approx(1e-4, rel=0.002)
    assert meter.check_errors() == []


def test_pymeasure_2600(pymeasure):
    meter, _ = pymeasure(keithley.Keithley2600, "k2600")
    channel = meter.ChA
    channel.apply_voltage(compliance_current=1e-4)
    channel.source_voltage, channel.source_output = 0.5, "ON"
    assert (channel.voltage, channel.current) == pytest.approx((0.5, 0.5 / R), rel=0.002)
    channel.source_voltage = 2
    assert (channel.voltage, channel.current) == pytest.approx((1, 1e-4), rel=0.002)
    assert meter.check_errors() == []


def test_qcodes_2400(qcodes):
    from qcodes.instrument_drivers.Keithley import Keithley2400

    meter, _ = qcodes(Keithley2400, "k2400")
    meter.mode("VOLT")
    meter.compliancei(1e-3)
    meter.volt(-0.5)
    meter.output(1)
    assert (meter.volt(), meter.curr()) == pytest.approx((-0.5, -0.5 / R), rel=0.002)


def test_qcodes_2450_sweeps(qcodes):
    from qcodes.instrument_drivers.Keithley import Keithley2450

    meter, _ = qcodes(Keithley2450, "k2450")
    meter.source.function("voltage")
    meter.source.limit(1e-3)
    meter.sense.function("current")
    meter.source.sweep_setup(0.1, 1, 10)
    assert meter.sense.sweep() == pytest.approx(np.linspace(0.1, 1, 10) / R, rel=0.002)


def test_qcodes_2600_runs_its_own_script(qcodes):
    from qcodes.dataset import LinSweep
    from qcodes.instrument_drivers.Keithley import Keithley2636B

    channel = qcodes(Keithley2636B, "k2600")[0].smua
    channel.mode("voltage")
    channel.limiti(1e-3)
    channel.volt(0.5)
    channel.output("on")
    assert channel.curr() == pytest.approx(0.5 / R, rel=0.002)
    channel.setup_fastsweep(LinSweep(channel.volt, 0.1, 1, 10))
    assert channel.fastsweep() == pytest.approx(np.linspace(0.1, 1, 10) / R, rel=0.002)


def wait(served, seconds):
    with closing(RemoteClock(tomllib.loads(served.text)["clock"])) as clock:
        clock.sleep(seconds)


def test_pymeasure_lake_shore(pymeasure):
    stage, served = pymeasure(lakeshore.LakeShore3xx, "k2450", "thermal", read_termination="\r\n")
    stage.output_1.setpoint, stage.output_1.range = 350, "high"
    assert stage.input_A.celsius == pytest.approx(25, abs=1)
    wait(served, 600)
    assert stage.input_A.kelvin == pytest.approx(350, abs=0.01)
    assert 0 < stage.output_1.output < 100


def test_qcodes_lake_shore(qcodes):
    from qcodes.instrument_drivers.Lakeshore import LakeshoreModel336

    stage, served = qcodes(LakeshoreModel336, "k2450", "thermal")
    stage.output_1.setpoint(350)
    stage.output_1.output_range("high")
    assert (stage.output_1.mode(), stage.A.sensor_status()) == ("closed_loop", "OK")
    wait(served, 600)
    assert stage.A.temperature() == pytest.approx(350, abs=0.01)
