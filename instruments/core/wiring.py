"""How a device's terminals reach the instruments, and what protects it from pulses."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from instruments.core.profile import Profile
from instruments.core.settings import Hertz, Ohms, PositiveVolts, Settings, measured_in

# The terminals that hold the unselected lines of an array, where ground will not do.
OTHER_ROWS, OTHER_COLUMNS, OTHER_GATES = "other_rows", "other_columns", "other_gates"
UNSELECTED = OTHER_ROWS, OTHER_COLUMNS, OTHER_GATES
CHANNEL_KINDS = ("smu", "pulser", "selector", "cmu")
PULSER_RESISTANCE = 50.0  # ohms, of most pulse channels


class Terminal(Settings):
    """The channels cabled to one terminal of the device, which are all of one instrument.

    In a bench file a channel is `3` or `"NAME.3"`, and a terminal may be "ground" or "open".
    """

    pulser_resistance: ClassVar[float] = PULSER_RESISTANCE

    instrument: str | None = None
    smu: PositiveInt | None = None
    pulser: PositiveInt | None = None
    selector: NonNegativeInt | None = None  # the port that switches between the two
    cmu: Literal["high", "low"] | None = None  # the side of the capacitance unit
    input: PositiveInt | None = None  # of the switch matrix, on the way to an array
    buffer: Ohms | None = None  # the output resistance of an amplifier after the pulse channel
    ground: bool = False

    @property
    def has_source(self) -> bool:
        return bool(self.smu or self.pulser or self.cmu)

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, str):
            if value.lower() not in ("ground", "open"):
                raise ValueError('must be "ground", "open" or channels such as { smu = 1 }')
            return {"ground": value.lower() == "ground"}
        if not isinstance(value, dict):
            return value
        value = dict(value)
        for kind in CHANNEL_KINDS:
            if isinstance(value.get(kind), str) and "." in value[kind]:
                name, _, value[kind] = value[kind].rpartition(".")
                if value.setdefault("instrument", name) != name:
                    raise ValueError(
                        f"nothing switches between '{value['instrument']}' and '{name}', so they "
                        "would drive each other. Give a terminal channels of one instrument"
                    )
        return value

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.ground and self.has_source:
            raise ValueError("a grounded terminal cannot also have a source")
        if self.instrument is not None and not self.has_source:
            raise ValueError("an instrument needs a channel, such as smu = 1")
        if self.buffer and not self.pulser:
            raise ValueError("a buffer follows a pulse channel, so it needs a pulser")
        return self


class DirectlyPulsedTerminal(Terminal):
    """A terminal on a pulse channel with no resistor in its output, as a WGFMU's is."""

    pulser_resistance: ClassVar[float] = 1.0  # of the cables and probes


class SelfPulsingTerminal(Terminal):
    """A terminal on a source meter, whose SMU channel also makes its pulses, under compliance."""

    negative_compliance: float
    positive_compliance: float

    @classmethod
    def of(cls, name: str, terminal: Terminal, profile: Profile) -> Self:
        """A pulse gets the limit of the set or reset of its polarity, or else the terminal's."""
        most = profile.limits_of(name).current
        ways = (profile.set, profile.reset) if name == profile.pulse_terminal else ()
        stated = [(way.amplitude or way.voltage or 0.0, way.compliance or most) for way in ways]
        negative, positive = (
            min([most, *(limit for level, limit in stated if level * sign > 0)]) for sign in (-1, 1)
        )
        return cls(**dict(terminal), negative_compliance=negative, positive_compliance=positive)

    def pulse_compliance(self, amplitude: float) -> float:
        return self.negative_compliance if amplitude < 0 else self.positive_compliance


class ArrayWiring(Settings):
    """The matrix outputs of an array's lines. Rows are top electrodes or drains."""

    rows: tuple[PositiveInt, ...] = Field(min_length=1)
    columns: tuple[PositiveInt, ...] = Field(min_length=1)
    gates: tuple[PositiveInt, ...] = ()  # one for each column, or each transistor row by row
    ground: PositiveInt | None = None  # the matrix input that is grounded
    scheme: Literal["V/2", "V/3"] = "V/2"  # of pulses; DC is always shared as V/2
    # From the matrix input to the far end of a line: its relay, cable, probe and track.
    line_resistance: Annotated[float, Field(ge=0), measured_in("ohm")] | None = None
    physical_sums: bool = False
    recheck_every: PositiveInt = 32  # bursts between two looks at a neighbour
    drift_tolerance: float = Field(0.05, gt=0)  # as a share of the nominal range

    @model_validator(mode="after")
    def _has_own_lines(self) -> Self:
        cells = len(self.rows) * len(self.columns)
        if self.gates and len(self.gates) not in (cells, len(self.columns)):
            raise ValueError(
                f"gates must list one output for each of the {cells} transistors, or for each of "
                f"the {len(self.columns)} columns if its transistors share a gate line"
            )
        output, uses = Counter(self.outputs).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"output {output} is wired to more than one line")
        return self

    @property
    def outputs(self) -> tuple[int, ...]:
        return self.rows + self.columns + self.gates

    @property
    def shares_gates(self) -> bool:
        return 0 < len(self.gates) < len(self.rows) * len(self.columns)

    @property
    def cell_gates(self) -> tuple[int, ...]:
        """The output of each transistor's gate, row by row."""
        return self.gates * len(self.rows) if self.shares_gates else self.gates

    @property
    def half_selected(self) -> float:
        """The share of a cell's pulse that the others on its two lines get."""
        return 1 / 2 if self.scheme == "V/2" else 1 / 3

    def fault(self, terminals: Mapping[str, Terminal], profile: Profile) -> str | None:
        """Why these sources cannot work the array for this device."""
        if bool(self.gates) != bool(profile.gate):
            if self.gates:
                return "the array has gates and the device has none. Name one as device.gate"
            return "the device has a gate and the array has none. List their outputs as array.gates"
        others = [name for name in (OTHER_ROWS, OTHER_COLUMNS) if name in terminals]
        if self.shares_gates and not profile.has_selector:
            return (
                "a shared gate line reaches a whole column, so it can only select cells. Pulse "
                "the drive terminal, and give the voltage that opens a gate as device.read.gate"
            )
        needed = [profile.drive, profile.reference, *filter(None, [profile.gate]), *others]
        if OTHER_GATES in terminals and profile.has_selector:
            needed.append(OTHER_GATES)
        if self.scheme == "V/3":
            needed.append(OTHER_COLUMNS)
        for name in needed:
            if name not in terminals or not (terminals[name].smu and terminals[name].input):
                return f"the array needs a terminal '{name}' with an smu and a matrix input"
        if spare := terminals.keys() - needed:
            return f"terminal '{min(spare)}' reaches no line of the array"
        if self.ground is None and (self.gates or len(others) < 2):
            return "unselected lines need array.ground, the matrix input that is grounded"
        if self.ground in (terminal.input for terminal in terminals.values()):
            return f"input {self.ground} is both grounded and wired to a source"
        return None


class Amplifier(Settings):
    """The transimpedance amplifier between the device's reference terminal and the scope."""

    gain: Annotated[float, measured_in("V/A")]  # negative if it inverts
    bandwidth: Hertz
    noise: Annotated[float, Field(ge=0), measured_in("A/rtHz")]  # referred to its input
    output_limit: PositiveVolts = 10.0

    @model_validator(mode="after")
    def _has_gain(self) -> Self:
        if self.gain == 0:
            raise ValueError("gain cannot be 0")
        return self


class PulseProtection(Settings):
    """Pulse generators have no compliance, so a bench file says what limits their current."""

    voltage_limit: PositiveVolts
    series_resistor: Ohms | None = None  # in the lead of the device's drive terminal
    series_transistor: bool = False
    unlimited_current: bool = False

    @model_validator(mode="after")
    def _limits_current(self) -> Self:
        if not (self.series_resistor or self.series_transistor or self.unlimited_current):
            raise ValueError(
                "give series_resistor, series_transistor = true or unlimited_current = true"
            )
        return self
