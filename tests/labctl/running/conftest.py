"""A sample that keeps what is done to it, as a real one does, and programs that die on it."""

import shutil
from pathlib import Path

import pytest

import labctl
from instruments.core.clock import VirtualClock
from labctl.benches.bench_file import read_bench
from labctl.benches.connect import open_rig
from labctl.benches.rig import Rig

BENCH = """
analyser = {{ model = "{model}", address = "GPIB0::17::INSTR" }}
pulses = {{ voltage_limit = "5 V", unlimited_current = true }}
{tables}
[terminals]
{terminals}
[device]
pulse_budget = {budget}
conductance = ["50 uS", "200 uS"]
read = {{ voltage = "10 mV", compliance = "1 mA" }}
set = {{ amplitude = "5 V", width = "1 ms" }}
reset = {{ amplitude = "-5 V", width = "1 ms" }}
limits.top = {{ voltage = ["-5 V", "5 V"], current = "1 mA" }}
"""
TERMINALS = {
    "b1500": "top = { smu = 3, pulser = 101, selector = 0 }\nbottom = { smu = 4 }",
    "k4200": "top = { smu = 1, pulser = 1 }\nbottom = { smu = 2, pulser = 2 }",
}
ENERGY_OF_A_PULSE = 5**2 * 1e-3 / 1e4


class Killed(BaseException):
    pass


class Lab:
    """`bench.toml` reads as real instruments, but opens the same emulators every time."""

    def __init__(self, model, budget, tables):
        text = BENCH.format(model=model, terminals=TERMINALS[model], budget=budget, tables=tables)
        Path("bench.toml").write_text(text)
        Path("twin.toml").write_text(f'simulated = true\nsimulation.device = "resistor"\n{text}')
        twin = read_bench("twin.toml")
        self.rig = Rig(twin, twin.preset, VirtualClock(), 1)
        self._ending, self._messages_left = None, 0
        emulator = self.rig.emulators[model]
        write = emulator.write

        def counted(data):
            write(data)
            self._messages_left -= 1
            if self._messages_left == 0:
                self._end()

        emulator.write = counted

    def open(self, plan, seed, snapshot=None, **options):
        bench = open_rig(plan, self.rig, 1)
        bench.snapshot = dict
        return bench

    @property
    def pulses(self):
        """As the resistor felt them. Its reads add under a thousandth of one."""
        return self.rig.cost.energy / ENERGY_OF_A_PULSE

    def attempt(self, call, ending=None, after=0):
        """Gives the result of `call`, or None if it was ended `after` so many messages."""
        self._ending, self._messages_left = ending, after
        try:
            return call()
        except Killed:
            shutil.rmtree("data")
            Path("as killed").rename("data")
        except (KeyboardInterrupt, labctl.InstrumentError):
            pass
        finally:
            self._messages_left = 0
        return None

    def _end(self):
        if self._ending == "kill":  # nothing that the program writes from here on counts
            Path("data").mkdir(exist_ok=True)
            shutil.copytree("data", "as killed")
            raise Killed
        raise KeyboardInterrupt if self._ending == "stop" else labctl.InstrumentError("No reply.")


@pytest.fixture
def lab(monkeypatch):
    def set_up(model="b1500", budget=1000, tables=""):
        made = Lab(model, budget, tables)
        monkeypatch.setattr("pyvisa.ResourceManager", None)  # no address can be opened
        for module in ("running.spec", "campaigns.running"):
            monkeypatch.setattr(f"labctl.{module}.open_spec", made.open)
        monkeypatch.setattr("labctl.storage.file_names.RUNS_FOLDER", Path("data"))
        return made

    return set_up
