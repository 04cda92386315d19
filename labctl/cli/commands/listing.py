"""`labctl list`."""

from argparse import ArgumentParser, Namespace

from labctl.analysis.core.registry import all_analyses
from labctl.benches.bench_file import simulated_instruments
from labctl.benches.presets import load_preset, preset_names
from labctl.cli.output import print_table
from labctl.learning.rules import all_rules
from labctl.plugins.procedures import NETWORKS, all_procedures


def configure(parser: ArgumentParser) -> None:
    pass


def main(arguments: Namespace) -> None:
    rows = [(name, (kind.__doc__ or "").split("\n")[0]) for name, kind in all_procedures().items()]
    print_table((row for row in rows if row[0] not in NETWORKS), "Procedures (labctl run NAME)")
    print_table((row for row in rows if row[0] in NETWORKS), "Networks (labctl train NAME)")
    print_table(
        ((name, (rule.__doc__ or "").split("\n")[0]) for name, rule in all_rules().items()),
        "Update rules (labctl train NAME rule=RULE)",
    )
    analyses = ((name, (f.__doc__ or "").split("\n")[0]) for name, f in all_analyses().items())
    print_table(analyses, "Analyses (labctl analyze FILE.h5 NAME)")
    print_table(
        simulated_instruments().items(), "Simulated instruments (--bench sim:INSTRUMENT:DEVICE)"
    )
    print_table(
        ((name, load_preset(name).description) for name in preset_names()), "Simulated devices"
    )
    print("\n`labctl describe NAME` says more about any of these.")
