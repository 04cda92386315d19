"""A driver of your own: a made-up source meter with one channel, and an emulator to test it on.

labctl run iv stop=1V --bench examples/own_driver.toml --plugin examples/own_driver.py

Its commands are ID?, SET volts,amps, OFF, ON? and READ?, which gives amps,limited.
"""

import numpy as np

import labctl


class SimpleSmu:
    """labctl checks the device's limits before each call, and calls make_safe after any failure."""

    def __init__(self, link, clock, terminals, roles):
        self.link, self.clock = link, clock
        self.make_safe()
        self.identity = self.ask("ID?")
        roles.smu = self

    def ask(self, query):
        self.link.write(query)
        return self.link.read()

    def make_safe(self):
        self.link.write("OFF")
        if self.ask("ON?") != "0":
            raise labctl.InstrumentError("The output is still on.")

    def errors(self):
        """What `labctl doctor` shows of the error queue. This instrument has none."""
        return []

    def close(self):
        self.link.close()

    def check(self, request):
        if isinstance(request, labctl.Sampling) or getattr(request, "pulse", None):
            raise labctl.Refused("This source meter can neither sample nor pulse.")

    def bias(self, *biases):
        for bias in biases:
            self.link.write(f"SET {bias.voltage:.6g},{bias.compliance:.6g}")

    def spot(self, request):
        reading = self.read_at(request, request.voltage)
        self.bias(labctl.Bias(request.terminal, 0, request.compliance))
        return reading

    def sweep(self, request):
        levels = np.linspace(request.start, request.stop, request.points)
        for level in [*levels, *levels[::-1]] if request.double else levels:
            yield (reading := self.read_at(request, level))
            if request.stop_on_compliance and reading.status.any():
                break
        self.bias(labctl.Bias(request.terminal, 0, request.compliance))

    def read_at(self, request, voltage):
        self.bias(labctl.Bias(request.terminal, voltage, request.compliance))
        self.clock.sleep(request.delay)  # a stop request ends it
        current, limited = self.ask("READ?").split(",")
        return labctl.Readings(
            time=np.array([self.clock.now()]),
            voltage=np.array([voltage]),
            current={request.terminal: np.array([float(current)])},
            status=np.array([labctl.Status.COMPLIANCE * int(limited)], np.uint8),
        )


class SimpleSmuEmulator(labctl.Emulator):
    PORT = "simple-smu.smu1"

    def __init__(self, circuit, clock):
        self.circuit, self.clock, self.reply = circuit, clock, ""

    def write(self, data):
        self.circuit.catch_up(self.clock.now())
        command, _, values = data.decode().strip().partition(" ")
        if command in ("SET", "OFF"):
            drive = labctl.Drive(*map(float, values.split(","))) if values else None
            self.circuit.drive(self.PORT, drive)
        elif command == "READ?":
            state = self.circuit.run(0)[self.PORT]
            self.reply = f"{state.current:.6e},{state.limited:d}"
        else:
            self.reply = {"ID?": "Simple SMU", "ON?": f"{self.PORT in self.circuit.drives:d}"}[
                command
            ]

    def read(self, count, timeout, terminator=None):
        reply, self.reply = self.reply, ""
        if not reply:
            raise TimeoutError
        return labctl.Reply(f"{reply}\n".encode(), end=True)

    def clear(self):
        self.reply = ""

    def status_byte(self):
        return 0


labctl.register_analyser("simple-smu", SimpleSmu, SimpleSmuEmulator)
