"""A procedure of your own.

labctl run slow-reads reads=20 --plugin examples/own_procedure.py
"""

import labctl


class SlowReads(labctl.Measurement):
    """Read a cell again and again at a raised voltage, to see whether reading moves it."""

    name = "slow-reads"
    roles = ("smu",)
    plots = (labctl.Plot("Slow reads", "reads", "time", ("current",)),)

    voltage = labctl.Quantity("Voltage of each read", "V", "2 V")
    dwell = labctl.Quantity("Time at that voltage", "s", "1 s", positive=True)
    compliance = labctl.Quantity("Current limit", "A", positive=True, profile="read.compliance")
    reads = labctl.Count("How many", 100)

    def declare_streams(self):
        time, current = labctl.Column("s"), labctl.Column("A")
        return {"reads": {"time": time, "current": current, "status": labctl.Column(dtype="u1")}}

    def requests(self):
        """Checked against the device and the instrument before anything turns on."""
        return [labctl.Spot(self.bench.profile.drive, self.voltage, self.compliance, self.dwell)]

    def measure_device(self):
        (read,) = self.requests()
        for done in range(1, self.reads + 1):
            reading = self.bench.smu.spot(read)
            current = reading.current[read.terminal]
            self.record("reads", time=self.elapsed(), current=current, status=reading.status)
            self.progress(done / self.reads)
