"""What a bench file may say. docs/reference/bench-file.md describes each table."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from instruments.core.errors import Refused, unknown
from instruments.core.layout import Layout
from instruments.core.profile import Profile
from instruments.core.settings import Settings, has_bare_m, measured_in, validate
from instruments.core.wiring import (
    OTHER_COLUMNS,
    OTHER_ROWS,
    ArrayWiring,
    PulseProtection,
    SelfPulsingTerminal,
    Terminal,
)
from labctl.benches.bulk import BulkArray
from labctl.benches.driver_spec import DriverSpec, NamedInstrument
from labctl.benches.entropy import EntropyTable
from labctl.benches.instrument_tables import (
    SHORT_NAMES,
    InstrumentTable,
    all_drivers,
    assigned,
    check_roles,
    in_shutdown_order,
    with_pulse_compliance,
)
from labctl.benches.operators import BY_HAND
from labctl.benches.presets import Preset, load_preset
from labctl.benches.toml_files import parse_toml, read_text
from labctl.storage.bundled_data import data_folder

CABLE_CAPACITANCE = 20e-12  # from a pulse channel's remote head to the probe


class ImpedanceTable(Settings):
    unlimited_current: bool = False  # accepts a bias that could switch the device


class Simulation(Settings):
    """Its other keys are for the emulators."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, str] = Field(init=False)

    device: str  # a preset's name or path
    cable_capacitance: Annotated[float, Field(ge=0), measured_in("F")] = CABLE_CAPACITANCE

    @field_validator("device")
    @classmethod
    def _in_any_case(cls, device: str) -> str:
        return device if device.lower().endswith(".toml") else device.lower()

    @model_validator(mode="after")
    def _has_known_keys(self) -> Self:
        known = {key for kind in all_drivers().values() for key in kind.simulation_keys}
        if strange := sorted(self.__pydantic_extra__.keys() - known):
            raise ValueError(f"{strange[0]} is not a known setting")
        return self


class BenchFile(Settings):
    description: str = ""
    simulated: bool = False
    clock: str | None = None  # the address of a served bench's virtual clock
    visa_library: str = ""
    analyser: InstrumentTable | None = None
    scope: InstrumentTable | None = None
    matrix: InstrumentTable | None = None
    thermal: InstrumentTable | None = None
    instruments: dict[str, InstrumentTable] = Field(default_factory=dict)
    array: ArrayWiring | None = None
    bulk_array: BulkArray | None = None
    entropy: EntropyTable = Field(default_factory=EntropyTable)
    terminals: dict[str, Terminal] = Field(default_factory=dict)
    pulses: PulseProtection | None = None
    impedance: ImpedanceTable = Field(default_factory=ImpedanceTable)
    device: Profile | None = None
    simulation: Simulation | None = None

    def tables(self) -> dict[str, InstrumentTable]:
        """Each instrument's table, by its key. `[scope]` is short for `[instruments.scope]`."""
        short = {key: getattr(self, key) or self.instruments.get(key) for key in SHORT_NAMES}
        return {key: table for key, table in short.items() if table} | self.instruments

    def units(self) -> dict[str, DriverSpec]:
        """Each instrument's spec, with its options, by its name."""
        tables = self.tables().items()
        return {table.name_under(key): table.spec_under(key) for key, table in tables}

    def addresses(self) -> dict[str, str]:
        """Each instrument's VISA address, by its name. One that is worked by hand has none."""
        return {name: u.address for name, u in self.units().items() if u.address != BY_HAND}

    def wiring(self) -> dict[str, Terminal]:
        """The terminals, each with the name of its instrument."""
        analyser = self.tables().get("analyser")
        return assigned(self.terminals, self.units(), analyser.model if analyser else None)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.tables() and self.bulk_array is None:
            raise ValueError("there is no [analyser] table, and no [instruments.NAME]")
        if self.bulk_array and not self.simulated:
            raise ValueError("[bulk_array] exists only in simulation, so it needs simulated = true")
        if self.clock and not self.simulated:
            raise ValueError("a virtual clock needs simulated = true")
        return self

    @model_validator(mode="after")
    def _has_distinct_instruments(self) -> Self:
        names = [table.name_under(key) for key, table in self.tables().items()]
        names += [key for key in SHORT_NAMES if getattr(self, key) and key in self.instruments] * 2
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two instruments are called '{twice[0]}'. Rename one")
        check_roles({name: unit.roles for name, unit in self.units().items()})
        self.wiring()
        return self

    @model_validator(mode="after")
    def _fits_the_matrix(self) -> Self:
        for name, terminal in self.terminals.items():
            if terminal.buffer and not (self.array and name in (OTHER_ROWS, OTHER_COLUMNS)):
                raise ValueError(f"only an array's unselected lines take a buffer, not '{name}'")
        if self.array is None:
            if any(terminal.input for terminal in self.terminals.values()):
                raise ValueError("a terminal has a matrix input, but there is no [array] table")
            return self
        units = self.units().values()
        if self.bulk_array or not any("matrix" in unit.roles for unit in units):
            raise ValueError("[array] needs a [matrix] table, and no [bulk_array]")
        for unit in units:
            unit.check_array(self.array, self.terminals)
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

    def instruments(self) -> list[NamedInstrument]:
        """In the order in which they are connected, and turned off."""
        return in_shutdown_order(self.file.units(), self.layout.terminals, self.layout.profile)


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
    return parse_bench(read_text(path), str(name))


def parse_bench(text: str, name: str) -> BenchSpec:
    """The bench of a file that has this text, whether or not it has been saved."""
    path = Path(name).expanduser()
    file = validate(BenchFile, parse_toml(text, path), path)
    preset = None
    if file.simulated and file.simulation:
        preset = load_preset(file.simulation.device, path.parent)
    return _checked(name, text, file, preset, path.parent)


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
    tables = parse_toml(text, name) | {"device": profile}
    match tables:
        case {"thermal": {"soak": soak}} if has_bare_m(soak):  # labctl 0.2 took it for ms
            tables["thermal"]["soak"] = f"{soak.strip()}s"
    file = validate(BenchFile, tables, name)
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
    if preset.device.gate and file.terminals and "gate" not in file.terminals:
        raise Refused(
            f"'{device}' has a gate, and sim:{instrument} has no channel for it. Use a bench with "
            f"one more channel, such as sim:k2600:{device} or sim:b1500:{device}."
        )
    return _checked(name, text, _wired_to(file, preset.device), preset, Path())


def _wired_to(file: BenchFile, profile: Profile) -> BenchFile:
    """A built-in bench, with its terminals under the names that the device gives them."""
    names = {"top": profile.drive, "bottom": profile.reference, "gate": profile.gate}
    terminals = {new: each for old, each in file.terminals.items() if (new := names.get(old, old))}
    has_cmu = any(each.cmu for each in terminals.values())
    if profile.gate and has_cmu and not file.array:  # the impedance is that of the gate stack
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
    if file.tables() and (unwired := sorted(filter(None, named - file.terminals.keys()))):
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
    terminals = with_pulse_compliance(file.wiring(), file.units(), profile)
    is_slow = isinstance(terminals.get(profile.pulse_terminal), SelfPulsingTerminal)
    if preset and is_slow and not file.device:
        profile = preset.on_source_meter()
    wiring = terminals, file.pulses, array, file.impedance.unlimited_current
    layout = Layout(name, text, file.simulated, profile, *wiring)
    return BenchSpec(file, layout, preset, folder)
