"""From an SMU source command to the outputs it stands for."""

from simulated_backends.emulators.b1500.channels import B1500SmuChannel, ChannelOutput
from simulated_backends.emulators.b1500.errors import require
from simulated_backends.emulators.b1500.formats import LAST_STEP, DataColumn
from simulated_backends.emulators.b1500.mainframe import B1500State
from simulated_backends.emulators.b1500.output import Element
from simulated_backends.emulators.b1500.settings import FlexSource, Steps
from simulated_backends.emulators.b1500.smu.ranges import COUNTS, CURRENT, VOLTAGE, SmuQuantity
from simulated_backends.emulators.b1500.syntax import truncate


def two_levels(
    smu: B1500SmuChannel,
    quantity: SmuQuantity,
    ranging: int,
    base: float,
    level: float,
    compliance: float | None,
) -> FlexSource:
    return FlexSource(smu, quantity, ranging, base, Steps(1, level, level, 1), compliance)


def checked(frame: B1500State, source: FlexSource, compliance_error: int) -> FlexSource:
    """The source as the instrument stores it, with its levels cut to the range's grid."""
    model, quantity, steps = source.smu.model, source.quantity, source.steps
    require(source.ranging >= 0, 124)
    source = source._replace(ranging=model.long_code(quantity, source.ranging))
    peak = _peak(source)
    model.covering(quantity, peak)
    if quantity is VOLTAGE:
        frame.check_interlock(peak)
    if source.compliance is not None:
        require(source.compliance != 0, compliance_error)
        voltage, current = (peak, source.compliance)[:: 1 if quantity is VOLTAGE else -1]
        require(model.allows(voltage, current), 123)
        frame.check_interlock(voltage)
    require(source.power is None or 1e-3 <= source.power <= max(model.envelope.values()) * 20)
    base, start, stop = (
        truncate(level, model.ranges[quantity][_range(source, level)] / COUNTS)
        for level in (source.base, steps.start, steps.stop)
    )
    require(steps.mode % 2 or start * stop > 0, 130)
    return source._replace(base=base, steps=steps._replace(start=start, stop=stop))


def _peak(source: FlexSource) -> float:
    return max(abs(source.base), abs(source.steps.start), abs(source.steps.stop))


def _range(source: FlexSource, level: float) -> int:
    """One range serves the whole source, but in a log sweep of current."""
    own = source.quantity is CURRENT and source.steps.mode % 2 == 0
    return source.smu.model.covering(
        source.quantity, level if own else _peak(source), source.ranging
    )


class SourceProgram:
    """A source that is about to be used: its output is on, and its compliance is known."""

    def __init__(self, frame: B1500State, source: FlexSource, compliance_error: int) -> None:
        self.smu = smu = source.smu
        require(smu.on, 200)
        if source.compliance is None:
            require(smu.output.quantity is source.quantity, compliance_error)
        self.compliance = abs(source.compliance or smu.output.compliance)
        self._source = checked(frame, source._replace(compliance=self.compliance), compliance_error)
        self.column = DataColumn(source.quantity.value, smu.number, source=True)
        self.base, self.start, self.stop = map(
            self._output, (source.base, self._source.steps.start, self._source.steps.stop)
        )

    def outputs(self) -> list[ChannelOutput]:
        return [self._output(level) for level in self._source.steps.levels().tolist()]

    def element(self, output: ChannelOutput, last: bool) -> Element:
        scale = self.smu.model.ranges[output.quantity][output.range]
        return Element(output.level, scale, LAST_STEP * last)

    def _output(self, level: float) -> ChannelOutput:
        source = self._source
        level = max(-_peak(source), min(level, _peak(source)))
        code = _range(source, level)
        scale = self.smu.model.ranges[source.quantity][code]
        level = round(level / scale * COUNTS) / COUNTS * scale
        compliance = self.compliance
        if source.power and level:
            compliance = min(compliance, source.power / abs(level))
        return ChannelOutput(source.quantity, code, level, compliance)
