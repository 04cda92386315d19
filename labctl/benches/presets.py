"""Simulated devices: a model, its parameters and the device profile that goes with it."""

from pathlib import Path
from typing import Any

from pydantic import PositiveFloat

from instruments.core.errors import Refused, unknown
from instruments.core.profile import Profile
from instruments.core.settings import Seconds, Settings, validate
from labctl.benches.toml_files import merged, parse_toml, read_text
from labctl.plugins.discovery import import_modules_of
from labctl.storage.bundled_data import data_folder
from simulated_backends import devices
from simulated_backends.devices.base import MODELS, DeviceModel

_LONGEST_CHAIN = 32  # presets that extend each other


class SlowPulses(Settings):
    """What a source meter gives in place of pulses that are too short for it."""

    width: Seconds = 2e-3
    set_share: PositiveFloat = 1.0  # of the usual amplitude
    reset_share: PositiveFloat = 1.0


class Preset(Settings):
    description: str = ""
    basis: str = ""  # what it was fitted to, and how well
    model: str
    parameters: dict[str, Any]
    device: Profile
    slow_pulses: SlowPulses | None = None

    def on_source_meter(self) -> Profile:
        slow, ways = self.slow_pulses, {}
        for name in ("set", "reset"):
            way = self.device.get(name)
            if slow and way.amplitude and way.width and way.width < slow.width:
                amplitude = round(way.amplitude * getattr(slow, f"{name}_share"), 3)
                ways[name] = way.model_copy(update={"amplitude": amplitude, "width": slow.width})
        return self.device.model_copy(update=ways)

    def build(self) -> DeviceModel:
        import_modules_of(devices)
        if self.model not in MODELS:
            raise unknown("device model", self.model, MODELS)
        return validate(MODELS[self.model], self.parameters, f"the parameters of '{self.model}'")


def preset_names() -> list[str]:
    return sorted(path.stem for path in data_folder("presets").glob("*.toml"))


def load_preset(name: str, folder: Path = Path()) -> Preset:
    """A built-in preset, or a file whose path counts from `folder`."""
    return validate(Preset, _table(name, folder, ()), name)


def _table(name: str, folder: Path, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    if name in preset_names():
        path = data_folder("presets") / f"{name}.toml"
    elif name.lower().endswith(".toml"):
        try:
            path = (folder / Path(name).expanduser()).resolve()
        except (RuntimeError, ValueError) as error:  # an unknown ~user, a loop of links, a NUL
            raise Refused(f"'{name}' cannot name a preset file: {error}") from None
    else:
        raise unknown("simulated device", name, preset_names())
    if path in extended_by:
        raise Refused(f"The preset {path} extends itself. Remove one 'extends' line.")
    if len(extended_by) > _LONGEST_CHAIN:
        raise Refused(f"{extended_by[0]} extends over {_LONGEST_CHAIN} presets. Merge some.")
    table = parse_toml(read_text(path), path)
    if (parent := table.pop("extends", None)) is None:
        return table
    return merged(_table(str(parent), path.parent, (*extended_by, path)), table)
