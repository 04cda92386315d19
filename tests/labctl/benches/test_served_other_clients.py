"""Other people's drivers for the 4200, scope, matrix and temperature source, unmodified."""

import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from pymeasure.instruments.keithley import Keithley4200
from pymeasure.instruments.keysight import KeysightDSOX1102G
from pymeasure.instruments.temptronic import ATS525

from instruments.transport.remote_clock import RemoteClock

BENCH = """
analyser = { model = "b1500", address = "GPIB0::17::INSTR" }
terminals = { top = { smu = 1 }, bottom = "ground" }
device.limits.top = { voltage = ["-2 V", "2 V"], current = "1 mA" }
simulation.device = "resistor"
"""
SCOPE = """
model = "infiniivision"
amplifier = { gain = "10 kV/A", bandwidth = "1 MHz", noise = "1 pA/rtHz" }
"""
LINES = {"visa_library": "@py", "read_termination": "\n", "write_termination": "\n"}
TRANSPORTS = {"socket": "TCPIP::127.0.0.1::1::SOCKET", "vxi11": "GPIB0::9::INSTR"}
either_transport = pytest.mark.parametrize("transport", TRANSPORTS)
pytestmark = pytest.mark.filterwarnings("ignore:It is not known whether", "ignore:When going from")


@pytest.fixture
def serving_with(serving):
    def serve_with(name, table, transport, **options):
        text = f'{BENCH}\n[{name}]\naddress = "{TRANSPORTS[transport]}"\n{table}'
        Path("lab.toml").write_text(text)
        served = serving("lab.toml", **options)
        assert served.addresses[name].endswith("SOCKET") == (transport == "socket")
        return served

    return serve_with


def test_pymeasure_4200(serving, cleanup, bias):
    served = serving("sim:k4200:resistor")
    k4200 = Keithley4200(served.addresses["k4200"], visa_library="@py")
    cleanup.callback(k4200.adapter.close)
    assert "4200" in k4200.id
    k4200.smu2.voltage_setpoint = (0, 0, 1e-3)
    k4200.smu1.voltage_setpoint = (0, 0.5, 1e-3)
    assert (k4200.smu1.current, k4200.smu2.current) == pytest.approx((50e-6, -50e-6), rel=0.003)
    k4200.smu1.current_setpoint = (0, 20e-6, 2)
    assert k4200.smu1.voltage == pytest.approx(0.2, rel=0.003)
    k4200.smu1.disable()
    assert bias(served) == 0


@pytest.mark.parametrize("clarius", ["1.12", "1.13"])
def test_a_4200_on_gpib(serving, visa, measure, clarius):
    bench = BENCH.replace("b1500", "k4200").replace("smu = 1", "smu = 1, pulser = 1")
    Path("lab.toml").write_text(f'{bench}simulation.clarius = "{clarius}"')
    served = serving("lab.toml")
    k4200 = visa(served.addresses["k4200"])
    assert k4200.read_stb() == 0
    k4200.write("US;DV1,0,0.5,1e-3")
    assert float(k4200.query("TI1")[3:]) == pytest.approx(50e-6, rel=0.003)
    run = measure("iv", served.write_bench("served.toml"), stop=1, points=5, compliance=1e-3)
    assert run.summary["resistance_ohm"] == pytest.approx(10e3, rel=0.003)


@either_transport
def test_pymeasure_scope_sees_the_current_that_the_analyser_drives(
    serving_with, visa, cleanup, transport
):
    served = serving_with("scope", SCOPE, transport)
    scope = KeysightDSOX1102G(served.addresses["scope"], **LINES)
    cleanup.callback(scope.adapter.close)
    visa(served.addresses["b1500"]).write("CN 1;DV 1,0,0.5,1e-3")
    scope.ch1.probe_attenuation = 1
    scope.ch1.scale = 0.2
    scope.timebase_range = 0.01
    scope.digitize("channel1")
    volts, preamble = scope.download_data("channel1", 1000)
    assert len(volts) == preamble["points"] == 1000
    assert preamble["xincrement"] == pytest.approx(0.01 / 1000)
    assert volts.mean() == pytest.approx(0.5 / 10e3 * 10e3, rel=0.01)
    assert scope.check_errors() == []


def test_a_device_clear_ends_a_command_that_waits(serving_with, visa, eventually):
    served = serving_with("scope", SCOPE, "vxi11", realtime=True)
    waiting, other = (visa(served.addresses["scope"]) for _ in range(2))
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(waiting.write, ":TIM:RANG 500;:DIG")
        eventually(lambda: served.rig.emulators["scope"].acquiring)
        assert "B1500A" in visa(served.addresses["b1500"]).query("*IDN?")
        other.clear()
        writing.result()
    assert float(waiting.query(":TIM:RANG?")) == 500


@either_transport
def test_pymeasure_ats525_heats_the_sample(serving_with, cleanup, transport):
    served = serving_with("thermal", 'model = "temptronic"\nrange = [-60, 150]', transport)
    ats = ATS525(served.addresses["thermal"], **LINES)
    cleanup.callback(ats.adapter.close)
    clock = cleanup.enter_context(closing(RemoteClock(tomllib.loads(served.text)["clock"])))
    ats.start()
    ats.set_temperature(85)
    clock.sleep(10)
    assert 26 < ats.temperature < 84
    assert not ats.at_temperature()
    clock.sleep(600)
    assert ats.at_temperature()
    assert ats.temperature == 85
    assert served.rig.circuit.temperature == pytest.approx(358.15, abs=0.5)


@either_transport
def test_qcodes_b2200_moves_relays(serving_with, cleanup, transport):
    from qcodes.instrument_drivers.Keysight import KeysightB2200

    served = serving_with("matrix", 'model = "b2200"', transport)
    matrix = cleanup.enter_context(
        closing(KeysightB2200("matrix", served.addresses["matrix"], visalib="@py"))
    )
    relays = served.rig.emulators["matrix"]
    matrix.connection_rule("single")
    matrix.connect(1, 5)
    matrix.connect(2, 7)
    assert matrix.connections() == relays.closed == {(1, 5), (2, 7)}
    matrix.connect(1, 6)  # under the single rule, this takes the input from its old output
    assert matrix.connections() == relays.closed == {(1, 6), (2, 7)}
    matrix.disconnect_all()
    assert matrix.connections() == relays.closed == set()
