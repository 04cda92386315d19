"""What a bench file may say. docs/benches.md describes each table."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from instruments.bench import Layout
from instruments.core.errors import Refused, unknown
from instruments.core.profile import Profile
from instruments.core.settings import Celsius, Hertz, Settings, measured_in, validate
from instruments.core.wiring import (
    OTHER_COLUMNS,
    OTHER_ROWS,
    Amplifier,
    ArrayWiring,
    PulseProtection,
    Terminal,
)
from labctl.benches.bulk import BulkArray
from labctl.benches.entropy import EntropyTable
from labctl.benches.own_analysers import known_analyser
from labctl.benches.presets import Preset, load_preset
from labctl.benches.toml_files import parse_toml, read_text
from labctl.storage.bundled_data import data_folder

_MATRIX_SIZES = {"b2200": (14, 48), "707b": (8, 72)}  # inputs and outputs, with every card fitted


class Analyser(Settings):
    model: Annotated[str, AfterValidator(known_analyser)]
    address: str
    line_frequency: Hertz = 50.0
    binary: bool = False  # B1500A: fetch samples in the binary format


class ScopeTable(Settings):
    model: Literal["infiniivision", "tektronix"]
    address: str
    channel: int = Field(1, ge=1, le=8)
    amplifier: Amplifier


class MatrixTable(Settings):
    model: Literal["b2200", "707b"]
    address: str


class ThermalTable(Settings):
    model: Literal["temptronic"]
    address: str
    range: tuple[Celsius, Celsius]  # that the sample may be given
    window: Annotated[float, Field(ge=0.1, le=9.9), measured_in("K")] = 1.0
    soak: Annotated[float, Field(ge=0, le=9999), measured_in("s")] = 60.0


class ImpedanceTable(Settings):
    unlimited_current: bool = False  # accepts a bias that could switch the device


class Simulation(Settings):
    device: str  # a preset's name or path
    clarius: str = "1.13"  # the software version of an emulated 4200A


class BenchFile(Settings):
    description: str = ""
    simulated: bool = False
    clock: str | None = None  # the address of a served bench's virtual clock
    visa_library: str = ""
    analyser: Analyser | None = None
    scope: ScopeTable | None = None
    matrix: MatrixTable | None = None
    thermal: ThermalTable | None = None
    array: ArrayWiring | None = None
    bulk_array: BulkArray | None = None
    entropy: EntropyTable = Field(default_factory=EntropyTable)
    terminals: dict[str, Terminal] = Field(default_factory=dict)
    pulses: PulseProtection | None = None
    impedance: ImpedanceTable = Field(default_factory=ImpedanceTable)
    device: Profile | None = None
    simulation: Simulation | None = None

    def addresses(self) -> dict[str, str]:
        """Each instrument's VISA address, by its name."""
        tables = {"scope": self.scope, "matrix": self.matrix, "thermal": self.thermal}
        others = {name: table.address for name, table in tables.items() if table}
        return {self.analyser.model: self.analyser.address, **others} if self.analyser else others

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.analyser is None and self.bulk_array is None:
            raise ValueError("there is no [analyser] table")
        if self.bulk_array and not self.simulated:
            raise ValueError("[bulk_array] exists only in simulation, so it needs simulated = true")
        if self.clock and not self.simulated:
            raise ValueError("a virtual clock needs simulated = true")
        for kind in ("smu", "pulser", "selector", "cmu", "input"):
            uses = Counter(getattr(terminal, kind) for terminal in self.terminals.values())
            for channel, count in uses.items():
                if channel is not None and count > 1:
                    raise ValueError(f"{kind} {channel} is wired to more than one terminal")
        return self

    @model_validator(mode="after")
    def _fits_the_matrix(self) -> Self:
        inputs = [terminal.input for terminal in self.terminals.values() if terminal.input]
        for name, terminal in self.terminals.items():
            if terminal.buffer and not (self.array and name in (OTHER_ROWS, OTHER_COLUMNS)):
                raise ValueError(f"only an array's unselected lines take a buffer, not '{name}'")
        if (array := self.array) is None:
            if inputs:
                raise ValueError("a terminal has a matrix input, but there is no [array] table")
            return self
        if self.matrix is None or self.bulk_array:
            raise ValueError("[array] needs a [matrix] table, and no [bulk_array]")
        most_inputs, most_outputs = _MATRIX_SIZES[self.matrix.model]
        if max(array.outputs) > most_outputs:
            raise ValueError(
                f"the {len(array.rows)} × {len(array.columns)} array has {len(array.outputs)} "
                f"lines, up to output {max(array.outputs)}, and a {self.matrix.model} has "
                f"{most_outputs} outputs. Wire a smaller part of it"
            )
        if (last := max([array.ground or 0, *inputs])) > most_inputs:
            raise ValueError(f"there is no input {last}: a {self.matrix.model} has {most_inputs}")
        return self


@dataclass(frozen=True)
class BenchSpec:
    """A bench file that has been read and checked. Nothing is connected yet."""

    file: BenchFile
    layout: Layout
    preset: Preset | None  # the device, when the instruments are emulated in this process
    folder: Path

    @property
    def emulated(self) -> bool:
        """Whether its instruments are emulated in this process. A served bench's are not, though
        `layout.simulated` is true of both."""
        return self.preset is not None


def simulated_instruments() -> dict[str, str]:
    """The INSTRUMENT part of `sim:INSTRUMENT:DEVICE`, with a description of each."""
    paths = sorted(data_folder("benches").glob("*.toml"))
    return {path.stem: parse_toml(read_text(path), path)["description"] for path in paths}


def read_bench(name: str | Path) -> BenchSpec:
    if isinstance(name, str) and _is_built_in(name):
        return _built_in(name)
    path = Path(name).expanduser()
    if not path.is_file():
        raise Refused(
            f"There is no bench file '{name}'. Give the path of one, or a simulated bench "
            "such as sim:b1500:fe-diode."
        )
    text = read_text(path)
    file = validate(BenchFile, parse_toml(text, path), path)
    preset = None
    if file.simulated and file.simulation:
        preset = load_preset(file.simulation.device, path.parent)
    return _checked(str(name), text, file, preset, path.parent)


def simulated_counterpart(spec: BenchSpec, device: str | None = None) -> BenchSpec:
    """The same wiring and limits on emulators, with the file's [simulation] device or this one."""
    if spec.emulated:
        return spec
    if (device := spec.file.simulation.device if spec.file.simulation else device) is None:
        raise Refused(f'{spec.layout.name} needs a [simulation] table, such as device = "rram".')
    preset = load_preset(device, spec.folder)
    return replace(spec, preset=preset, layout=replace(spec.layout, simulated=True))


def stored_bench(name: str, text: str, profile: dict[str, Any]) -> BenchSpec:
    """The bench of a stored run, without any file that it named."""
    file = validate(BenchFile, parse_toml(text, name) | {"device": profile}, name)
    assert file.device
    return _checked(
        name, text, _wired_to(file, file.device) if _is_built_in(name) else file, None, Path()
    )


def _is_built_in(name: str) -> bool:
    return name.split(":")[0] == "sim"


def _built_in(name: str) -> BenchSpec:
    if name.count(":") < 2:
        raise Refused(
            f"'{name}' is not complete. Write sim:INSTRUMENT:DEVICE, as in sim:b1500:fe-diode."
        )
    _, instrument, device = name.split(":", 2)
    if instrument not in simulated_instruments():
        raise unknown("simulated instrument", instrument, simulated_instruments())
    text = read_text(data_folder("benches") / f"{instrument}.toml")
    file = validate(BenchFile, parse_toml(text, name), name)
    preset = load_preset(device)
    return _checked(name, text, _wired_to(file, preset.device), preset, Path())


def _wired_to(file: BenchFile, profile: Profile) -> BenchFile:
    """A built-in bench, with its terminals under the names that the device gives them."""
    names = {"top": profile.drive, "bottom": profile.reference, "gate": profile.gate}
    terminals = {new: each for old, each in file.terminals.items() if (new := names.get(old, old))}
    if profile.gate and terminals and not file.array:  # the impedance is that of the gate stack
        for terminal, side in ((profile.drive, None), (profile.gate, "high")):
            terminals[terminal] = terminals[terminal].model_copy(update={"cmu": side})
    return file.model_copy(update={"terminals": terminals})


def _checked(
    name: str, text: str, file: BenchFile, preset: Preset | None, folder: Path
) -> BenchSpec:
    profile = file.device or (preset.device if preset else None)
    if profile is None:
        raise Refused(
            f"{name} does not state the device's limits. Add a [device.limits] table, such as "
            'top = { voltage = ["-2 V", "2 V"], current = "1 mA" }.'
        )
    if file.bulk_array and preset is None:
        raise Refused(f'{name} needs a [simulation] table, such as device = "fe-diode".')
    if file.array and (fault := file.array.fault(file.terminals, profile)):
        raise Refused(f"In {name}, {fault}.")
    named = {profile.drive, profile.reference, profile.gate, profile.pulsed, *profile.limits}
    if file.analyser and (unwired := sorted(filter(None, named - file.terminals.keys()))):
        raise Refused(
            f"In {name}, terminal '{unwired[0]}' of the device is not under [terminals]. Wire it, "
            "or name the terminals in use as device.drive and device.reference."
        )
    drive, back = (file.terminals.get(each) for each in (profile.drive, profile.reference))
    if drive and drive.smu and back and back.pulser and not back.smu:
        raise Refused(
            f"In {name}, '{profile.reference}' has only a pulse channel, so it would float during "
            "each SMU reading. Give it an smu too, or ground it."
        )
    array = file.array
    if array and file.simulated and array.line_resistance is None:  # emulated lines have none
        array = array.model_copy(update={"line_resistance": 0.0})
    wiring = file.terminals, file.pulses, array, file.impedance.unlimited_current
    layout = Layout(name, text, file.simulated, profile, *wiring)
    return BenchSpec(file, layout, preset, folder)
