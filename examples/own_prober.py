"""A new role with its guard: a made-up wafer prober, its emulator, and a procedure that uses it.

labctl run wafer-row dies=4 --bench examples/own_prober.toml --plugin examples/own_prober.py

It speaks SCPI: CONTact 0|1, DIE column,row, their queries, SPEed percent and ABORt.
"""

from typing import Annotated

from pydantic import Field

import labctl


@labctl.register_role("prober", "a wafer prober")
class GuardedProber:
    """What `bench.role("prober")` gives. It would guard any prober's driver."""

    def __init__(self, prober, guard):
        self._prober, self._guard = prober, guard

    def check(self, column, row):
        self._prober.check(column, row)

    def step_to(self, column, row):
        self.check(column, row)
        self._guard.check_unbiased("The prober moves")
        self._guard.check_at_rest("The prober moves")
        self._guard.make_safe()  # an output at 0 V is still on, and would spark as probes land
        self._prober.step_to(column, row)


class SimpleProber(labctl.ScpiInstrument):
    title = "Simple Prober"
    identity_pattern = "SIMPLE PROBER"

    def __init__(self, link, clock, spec):
        super().__init__(link, clock)
        self.spec = spec
        self.make_safe()

    def make_safe(self):
        """Stop. The probes stay where they are, since this follows every run."""
        self.send("ABOR")
        self.query("*OPC?", int)

    def in_contact(self):
        return bool(self.query("CONT?", int))

    def check(self, column, row):
        columns, rows = self.spec.dies
        if column not in range(columns) or row not in range(rows):
            raise labctl.Refused(f"There is no die {column},{row} among {columns} × {rows}.")

    def step_to(self, column, row):
        """`configure` reads each setting back, so no move follows one that failed."""
        with self.link.allowing(self.spec.longest_move):
            self.configure({"SPE": self.spec.speed, "CONT": 0})
            self.configure({"DIE": f"{column},{row}"})
            self.configure({"CONT": 1})


class SimpleProberEmulator(labctl.ScpiEmulator):
    """Every die is the same simulated device. `damage` counts what would have hurt a real one."""

    identity = "SIMULATED,SIMPLE PROBER,0,1"

    def __init__(self, circuit, clock):
        super().__init__(clock)
        self.circuit, self.die, self.damage = circuit, (0, 0), 0
        self.setting("SPEed", 100.0, float)
        self.setting("CONTact", 1, int)
        self.on("DIE", self.move, int, int)
        self.on("DIE?", lambda: "{},{}".format(*self.die))
        self.on("ABORt", lambda: None)

    def change(self, key, value):
        self.damage += key == "CONT" and bool(self.circuit.drives)
        super().change(key, value)

    def move(self, column, row):
        self.damage += self.settings["CONT"]
        self.clock.wait(100 / self.settings["SPE"])
        self.die = column, row


class SimpleProberSpec(labctl.DriverSpec):
    model = "simple-prober"
    roles = ("prober",)
    advice = "Put it under remote control at its panel."
    starter_options = "dies = [10, 10]   # columns and rows"

    dies: tuple[int, int]
    speed: int = Field(50, ge=1, le=100)  # per cent
    longest_move: Annotated[float, labctl.measured_in("s")] = 30.0

    def connect(self, link, clock, terminals, roles):
        roles.prober = SimpleProber(link, clock, self)
        return roles.prober

    def emulate(self, setup):
        return SimpleProberEmulator(setup.circuit, setup.clock)

    def examine(self, driver):
        yield labctl.Finding("probes", True, "in contact" if driver.in_contact() else "lifted")


class WaferRow(labctl.Procedure):
    """Read each die along one row of the wafer."""

    name = "wafer-row"
    roles = ("smu", "prober")

    dies = labctl.Count("Dies to read, from column 0", default=3)
    voltage = labctl.Quantity("Read voltage", "V", profile="read.voltage")
    compliance = labctl.Quantity("Current limit", "A", profile="read.compliance")

    def declare_streams(self):
        current, status = labctl.Column("A"), labctl.Column(dtype="u1")
        return {"dies": {"column": labctl.Column(dtype="i4"), "current": current, "status": status}}

    def plan(self):
        self.bench.role("prober").check(self.dies - 1, 0)
        yield labctl.Spot(self.bench.profile.drive, self.voltage, self.compliance)

    def acquire(self):
        (read,) = self.plan()
        for column in range(self.dies):
            self.bench.role("prober").step_to(column, 0)
            reading = self.bench.smu.spot(read)
            current = reading.current[read.terminal]
            self.record("dies", column=column, current=current, status=reading.status)
