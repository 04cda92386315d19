"""`labctl describe`."""

import inspect
from argparse import ArgumentParser, Namespace

from labctl.analysis.core.registry import all_analyses
from labctl.analysis.wording import result_rows
from labctl.benches.bench_file import read_bench
from labctl.benches.presets import Preset, load_preset, preset_names
from labctl.cli.output import print_table
from labctl.plugins.procedures import all_procedures, find_procedure
from labctl.running.descriptions import needs_of, option_rows, parameter_rows


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", help="a procedure, a network, an analysis, a simulated device or a bench"
    )


def main(arguments: Namespace) -> None:
    name: str = arguments.name
    if name in preset_names():
        _describe_preset(load_preset(name))
    elif name not in all_procedures() and name in all_analyses():
        _describe_analysis(name)
    elif name.startswith("sim:") or name.lower().endswith(".toml"):
        _describe_bench(name)
    else:
        kind = find_procedure(name)
        print(f"{name}: {inspect.getdoc(kind)}")
        rows = parameter_rows(kind)
        print_table(
            ((n, f"{meaning}. Default: {default}.") for n, default, meaning in rows), "Parameters"
        )
        print(f"\n{needs_of(kind)}Default bench: {kind.default_bench}.")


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
