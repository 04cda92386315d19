"""What people call the simulated instruments and devices. One that is not here keeps its name."""

from labctl.benches.presets import preset_names
from labctl.storage.bundled_data import data_folder

_INSTRUMENTS = {
    "b1500": "B1500A",
    "b1500-wgfmu": "B1500A with WGFMU",
    "k4200": "4200A",
    "k2400": "2400 source meter",
    "k2450": "2450 source meter",
    "k2600": "2636B source meter",
    "b1500-crossbar": "B1500A, 16 × 20 crossbar",
    "k4200-crossbar": "4200A, 16 × 20 crossbar",
    "b1500-9x3": "B1500A, 9 × 3 transistors",
    "k4200-9x3": "4200A, 9 × 3 transistors",
    "k4200-1t1r": "4200A, 12 × 12 1T1R array",
    "array": "1024 × 1024 array",
    "array-large": "4608 × 4096 array",
    "array-crossbar": "32 × 32 crossbar",
    "array-9x3": "9 × 3 transistor array",
    "array-stack": "16-layer stack",
    "array-latch": "array with latch entropy",
    "array-reservoir": "420-cell reservoir",
}
_DEVICES = {
    "rram": "Oxide RRAM",
    "rram-pristine": "Oxide RRAM, not formed",
    "1t1r": "1T1R cell",
    "cbram": "CBRAM",
    "cbram-fast": "CBRAM, fast and volatile",
    "fe-capacitor": "Ferroelectric capacitor",
    "fe-capacitor-pristine": "Ferroelectric capacitor, as made",
    "fe-diode": "Ferroelectric diode",
    "fe-diode-pad": "Ferroelectric diode, 100 µm pad",
    "transistor": "Synaptic transistor",
    "resistor": "10 kΩ resistor",
    "telegraph": "Resistor with one trap",
}


def instrument_titles() -> dict[str, str]:
    """By the INSTRUMENT of `sim:INSTRUMENT:DEVICE`, the most used first."""
    names = sorted(path.stem for path in data_folder("benches").glob("*.toml"))
    return _INSTRUMENTS | {name: name for name in names if name not in _INSTRUMENTS}


def device_titles() -> dict[str, str]:
    return _DEVICES | {name: name for name in preset_names() if name not in _DEVICES}
