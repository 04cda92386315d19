"""`labctl describe`."""

import inspect
from argparse import ArgumentParser, Namespace

from instruments.core.errors import unknown
from labctl.analysis.core.registry import all_analyses
from labctl.analysis.wording import result_rows
from labctl.benches.bench_file import read_bench, simulated_instruments
from labctl.benches.presets import Preset, load_preset, preset_names
from labctl.cli.output import print_table
from labctl.learning.rules import all_rules
from labctl.plugins.procedures import all_procedures
from labctl.running.descriptions import needs_of, option_rows, parameter_rows


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", help="a name from `labctl list`, a bench file, or a bench such as sim:b1500:rram"
    )


def main(arguments: Namespace) -> None:
    name: str = arguments.name
    if name in preset_names():
        _describe_preset(load_preset(name))
    elif name in all_procedures():
        _describe_procedure(name)
    elif name in all_analyses():
        _describe_analysis(name)
    elif name.startswith("sim:") or name.lower().endswith(".toml"):
        _describe_bench(name)
    elif name in all_rules():
        print(f"{name}: {inspect.getdoc(all_rules()[name])}")
    elif name in simulated_instruments():
        print(f"{simulated_instruments()[name]} (SIMULATED)")
        print(f"\nFor its wiring and limits, add a device: labctl describe sim:{name}:DEVICE")
    else:
        raise unknown(
            "procedure or analysis", name, all_procedures().keys() | all_analyses().keys()
        )


def _describe_procedure(name: str) -> None:
    kind = all_procedures()[name]
    print(f"{name}: {inspect.getdoc(kind)}")
    rows = parameter_rows(kind)
    print_table(
        ((n, f"{meaning}. Default: {default}.") for n, default, meaning in rows), "Parameters"
    )
    if any("device." in default for _, default, _ in rows):
        print(
            "\nA default that starts with `device.` comes from the bench. "
            f"See them with: labctl describe {kind.default_bench}"
        )
    print(f"\n{needs_of(kind)}Default bench: {kind.default_bench}.")
    if name in all_analyses():
        print("\nThere is also an analysis of this name, for `labctl analyze`.\n")
        _describe_analysis(name)


def _describe_analysis(name: str) -> None:
    function = all_analyses()[name]
    print(f"{name}: {inspect.getdoc(function)}")
    print_table(option_rows(function), "Options, with their defaults")


def _describe_bench(name: str) -> None:
    spec = read_bench(name)
    print(f"{name} ({'SIMULATED' if spec.layout.simulated else 'LIVE'}): {spec.file.description}")
    wiring = {
        key: each.model_dump(exclude_defaults=True) or "open"
        for key, each in spec.file.terminals.items()
    }
    print_table(result_rows(wiring), "Terminals")
    print_table(
        result_rows(spec.layout.profile.model_dump(exclude_none=True)),
        "Device profile, in SI units",
    )


def _describe_preset(preset: Preset) -> None:
    print(f"{preset.description} (SIMULATED)")
    print_table([[preset.basis]], "Basis")
    print_table(
        ((k, str(v)) for k, v in preset.parameters.items()), f"Parameters of '{preset.model}'"
    )
