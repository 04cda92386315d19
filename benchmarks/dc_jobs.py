"""A sweep, a spot read and a noise record, as labctl, pymeasure and QCoDeS each take them.

Each client talks to a served emulator of its own, with a 10 kΩ resistor, and has its output on
already. A job starts and ends at 0 V. It is given twice, and the second is timed on the emulator's
clock. A peer uses the instrument's own sweep or buffer where its driver offers one, and leaves
every other setting at its default.
"""

import warnings
from contextlib import ExitStack, closing

import numpy as np
from pymeasure.instruments import agilent, keithley

import labctl
from labctl.benches.serving import serve

OHMS, VOLTS, COMPLIANCE = 1e4, 0.5, 1e-3
DELAY, LINE_CYCLE = 0.01, 0.02
LEVELS = np.linspace(0.2, 0.8, 101)
SAMPLES, INTERVAL = 1000, 0.01
ASKED = {
    "sweep": len(LEVELS) * (DELAY + LINE_CYCLE),
    "spot": DELAY + LINE_CYCLE,
    "noise": SAMPLES * INTERVAL,
}
_LINES = {"visa_library": "@py", "read_termination": "\n", "write_termination": "\n"}


class Labctl:
    def __init__(self, served, held, folder):
        self.smu = held.enter_context(labctl.open_bench(served.write_bench(folder / "b.toml"))).smu
        self.reading = labctl.Acquisition(integration=LINE_CYCLE)

    def sweep(self):
        steps = LEVELS[0], LEVELS[-1], len(LEVELS), COMPLIANCE
        request = labctl.Sweep("top", *steps, delay=DELAY, acquisition=self.reading)
        return np.concatenate([block.current["top"] for block in self.smu.sweep(request)])

    def spot(self):
        request = labctl.Spot("top", VOLTS, COMPLIANCE, DELAY, acquisition=self.reading)
        return self.smu.spot(request).current["top"]

    def noise(self):
        request = labctl.Sampling("top", VOLTS, COMPLIANCE, INTERVAL, SAMPLES)
        return np.concatenate([block.current["top"] for block in self.smu.sample(request)])


class Peer:
    """A driver with no sweep or record of its own leaves both to a loop in the user's script."""

    def __init__(self, served, held, folder):
        self.station = served.station
        address = next(iter(served.addresses.values()))
        self.force, self.read = self.connect(address, held)

    def wait(self, seconds):
        self.station.settle()
        with self.station.turn():
            self.station.wait(seconds)

    def stepped(self, levels):
        currents = []
        for level in levels:
            self.force(level)
            self.wait(DELAY)
            currents.append(self.read())
        self.force(0)
        return currents

    def sweep(self):
        return self.stepped(LEVELS.tolist())

    def spot(self):
        return self.stepped([VOLTS])

    def noise(self):
        self.integrate(1e-3 / LINE_CYCLE)
        self.force(VOLTS)
        start, currents = self.station.now(), []
        for n in range(SAMPLES):
            self.wait(start + n * INTERVAL - self.station.now())
            currents.append(self.read())
        self.force(0)
        return currents


class PymeasureB1500(Peer):
    def connect(self, address, held):
        self.b1500 = b1500 = agilent.AgilentB1500(address, visa_library="@py", timeout=60_000)
        held.callback(b1500.adapter.close)
        b1500.initialize_all_smus()
        b1500.data_format(21, 0)
        b1500.smu1.enable()
        b1500.smu2.enable()
        b1500.adc_setup("HRADC", "PLC", 1)
        b1500.smu1.adc_type = "HRADC"
        return lambda volts: b1500.smu1.force("VOLTAGE", 0, volts, COMPLIANCE), self.one

    def taken(self, mode, count):
        self.b1500.meas_mode(mode, self.b1500.smu1)
        self.b1500.clear_buffer()
        self.b1500.send_trigger()
        return [self.b1500.read_channels(1)[0][-1] for _ in range(count)]

    def one(self):
        return self.taken("SPOT", 1)[0]

    def sweep(self):
        self.b1500.sweep_timing(0, DELAY)
        steps = LEVELS[0], LEVELS[-1], len(LEVELS), COMPLIANCE
        self.b1500.smu1.staircase_sweep_source("VOLTAGE", "LINEAR_SINGLE", 0, *steps)
        currents = self.taken("STAIRCASE_SWEEP", len(LEVELS))
        self.force(0)
        return currents

    def noise(self):
        self.b1500.smu1.adc_type = "HSADC"
        self.b1500.meas_mode("SAMPLING", self.b1500.smu1)
        self.b1500.sampling_timing(0, INTERVAL, SAMPLES)
        self.b1500.smu1.sampling_source("VOLTAGE", "Auto Ranging", 0, VOLTS, COMPLIANCE)
        currents = self.taken("SAMPLING", SAMPLES)
        self.force(0)
        return currents


class Pymeasure4200(Peer):
    """It cannot set the integration time, so that is sent as a bare command."""

    def connect(self, address, held):
        self.k4200 = k4200 = keithley.Keithley4200(address, visa_library="@py")
        held.callback(k4200.adapter.close)
        k4200.smu2.voltage_setpoint = (0, 0, COMPLIANCE)
        self.integrate(1)

        def force(volts):
            k4200.smu1.voltage_setpoint = (0, volts, COMPLIANCE)

        return force, lambda: k4200.smu1.current

    def integrate(self, cycles):
        self.k4200.ask(f"IT4,1,1,{cycles:g}")


class Pymeasure2400(Peer):
    def connect(self, address, held):
        self.meter = meter = keithley.Keithley2400(address, **_LINES)
        held.callback(meter.adapter.close)
        meter.source_mode, meter.compliance_current = "voltage", COMPLIANCE
        meter.enable_source()
        return lambda volts: setattr(meter, "source_voltage", volts), lambda: meter.current

    def integrate(self, cycles):
        self.meter.current_nplc = cycles


class Qcodes2450(Peer):
    def connect(self, address, held):
        from qcodes.instrument_drivers.Keithley import Keithley2450

        self.meter = meter = held.enter_context(closing(Keithley2450("a", address, visalib="@py")))
        meter.timeout(60)
        meter.source.function("voltage")
        meter.source.limit(COMPLIANCE)
        meter.sense.function("current")
        meter.output_enabled(True)
        return meter.source.voltage, meter.sense.current

    def integrate(self, cycles):
        self.meter.sense.nplc(cycles)

    def sweep(self):
        self.meter.source.sweep_setup(LEVELS[0], LEVELS[-1], len(LEVELS), delay=DELAY)
        return self.meter.sense.sweep()


class Qcodes2600(Peer):
    def connect(self, address, held):
        from qcodes.instrument_drivers.Keithley import Keithley2636B

        meter = held.enter_context(closing(Keithley2636B("a", address, visalib="@py")))
        self.channel = channel = meter.smua
        channel.mode("voltage")
        channel.limiti(COMPLIANCE)
        channel.output("on")
        return channel.volt, channel.curr

    def integrate(self, cycles):
        self.channel.nplc(cycles)

    def sweep(self):
        from qcodes.dataset import LinSweep

        steps = LEVELS[0], LEVELS[-1], len(LEVELS), DELAY
        self.channel.setup_fastsweep(LinSweep(self.channel.volt, *steps))
        currents = self.channel.fastsweep()
        self.force(0)
        return currents


PEERS = {
    "b1500": ("pymeasure", PymeasureB1500),
    "k4200": ("pymeasure", Pymeasure4200),
    "k2400": ("pymeasure", Pymeasure2400),
    "k2450": ("QCoDeS", Qcodes2450),
    "k2600": ("QCoDeS", Qcodes2600),
}


def bench_time(client, model, job, folder):
    """Seconds, for currents that are checked against Ohm's law."""
    warnings.filterwarnings("ignore", "It is not known whether")
    with ExitStack() as held:
        served = held.enter_context(serve(f"sim:{model}:resistor", seed=1))
        station = served.station
        held.enter_context(station.steered())
        measure = getattr(client(served, held, folder), job)
        ends = []
        for _ in range(2):
            currents = measure()
            station.settle()
            with station.turn():
                ends.append(station.now())
    volts = {"sweep": LEVELS, "spot": [VOLTS], "noise": [VOLTS] * SAMPLES}[job]
    np.testing.assert_allclose(currents, np.divide(volts, OHMS), rtol=0.02)
    return ends[1] - ends[0]
