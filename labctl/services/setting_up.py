"""The measuring process's tasks on instruments that are not connected: finding and checking."""

from contextlib import closing

from instruments.core.errors import Aborted
from labctl.benches.bench_file import BenchSpec
from labctl.benches.doctor import examine
from labctl.benches.setting_up import identifying
from labctl.services.measuring import OpenBench
from labctl.services.process import Call


def identify(address: str, visa_library: str, call: Call) -> identifying.FoundInstrument:
    return identifying.identify(address, visa_library, call.stop.is_set)


def list_addresses(visa_library: str, call: Call) -> tuple[str, ...]:
    return identifying.list_addresses(visa_library)


def check_bench(spec: BenchSpec, resistor: float | None, cell: str | None, call: Call) -> bool:
    """Tells the window each finding of `labctl doctor`, and returns whether all were good."""

    def should_stop() -> bool:
        return call.stop.is_set() or call.window.gone.is_set()

    healthy = True
    findings = examine(spec, resistor, cell, should_stop, call.keeper(OpenBench))
    with closing(findings):
        while not should_stop():
            if (finding := next(findings, None)) is None:
                return healthy
            call.window.tell(finding)
            healthy &= finding.ok
    raise Aborted("The check was stopped.")
