"""`labctl randomness`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import numpy as np

from instruments.core.errors import Refused
from labctl.analysis.tables.columns import table_with
from labctl.analysis.wording import origin
from labctl.cli.output import print_table
from labctl.randomness.assessment import assess
from labctl.randomness.bits import SEEDED, Bits
from labctl.storage.layout import to_json
from labctl.storage.reader import Run, load

_MOST_BITS = 100_000_000
_HDF5 = b"\x89HDF\r\n\x1a\n"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="a run of `entropy`, or a file with eight bits in each byte, first bit highest",
    )
    parser.add_argument("--bits", type=int, metavar="N", help="test only the first N bits")
    parser.add_argument(
        "--conditioned", action="store_true", help="test a run's conditioned bits, not its raw ones"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(arguments: Namespace) -> None:
    bits, run = _read(arguments.file, arguments.bits, arguments.conditioned)
    summary = assess(bits)
    if run and run.simulated:
        summary["note"] = SEEDED
    if arguments.json:
        about = {"file": str(arguments.file), "simulated": run.simulated if run else None}
        print(to_json(about | {"summary": summary}))
        return
    print(
        f"{arguments.file}: {len(bits):,} bits"
        + (f" ({origin(run.simulated)} data)" if run else "")
    )
    print(_overall(summary))
    _print_tests(summary)
    _print_estimates(summary)
    if "note" in summary:
        print(f"\n{SEEDED}")


def _read(path: Path, wanted: int | None, conditioned: bool) -> tuple[Bits, Run | None]:
    try:
        with path.open("rb") as file:
            if file.read(len(_HDF5)) == _HDF5:
                run, column = load(path), "conditioned_bits" if conditioned else "raw_bits"
                stream = table_with(run, column)
                count = _count(path, 8 * stream.rows, wanted)
                return np.unpackbits(stream.read(column, slice(count // 8 + 1)), count=count), run
        if conditioned:
            raise Refused(f"{path} is not a run, so it has no conditioned bits. Drop the option.")
        count = _count(path, 8 * path.stat().st_size, wanted)
        packed = np.fromfile(path, np.uint8, (count + 7) // 8)
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None
    if np.isin(packed, list(b"01 \r\n")).all() and len(np.unique(packed)) > 1:
        raise Refused(f"{path} holds bits as text. Pack them eight to a byte, first bit highest.")
    return np.unpackbits(packed, count=count), None


def _count(path: Path, held: int, wanted: int | None) -> int:
    if held == 0:
        raise Refused(f"{path} is empty, which is too few bits for any test.")
    if wanted is not None and not 0 < wanted <= held:
        raise Refused(f"{path} holds {held:,} bits. Give --bits from 1 to that.")
    if (wanted or held) > _MOST_BITS:
        raise Refused(
            f"{path} holds {held:,} bits, and at most {_MOST_BITS:,} can be tested. "
            f"Test the first of them with --bits {_MOST_BITS}."
        )
    return wanted or held


def _overall(summary: dict[str, Any]) -> str:
    if summary["sp800_22_passed"] is None:
        return "No verdict: these are too few bits for any test of SP 800-22."
    if rejecting := summary["sp800_22_rejected_by"]:
        return f"FAIL: {len(rejecting)} of the SP 800-22 tests find that the bits are not random."
    return "PASS: no SP 800-22 test fails by more than chance explains."


def _print_tests(summary: dict[str, Any]) -> None:
    rows = [("test", "least p", "p ≥ 0.01", "sequences", "uniformity", "verdict")]
    for name, p_values in summary["sp800_22"].items():
        if (verdict := summary["sp800_22_verdicts"].get(name)) is None:
            rows.append((name, "", "", "", "", summary["sp800_22_not_run"][name]))
            continue
        word = "pass" if verdict["passed"] else "low, within chance"
        rows.append(
            (
                name,
                _number(min(p_values)),
                f"{round(verdict['proportion'] * len(p_values))} of {len(p_values)}",
                f"{verdict['sequences_passed']} of {verdict['sequences']}",
                _number(verdict["uniformity"], "needs 10"),
                "FAIL" if name in summary["sp800_22_rejected_by"] else word,
            )
        )
    print_table(rows, f"SP 800-22, on {summary['sequences']} × {summary['sequence_bits']:,} bits")


def _print_estimates(summary: dict[str, Any]) -> None:
    rows = [(name, _number(value)) for name, value in summary["sp800_90b"].items()]
    print_table(rows, f"SP 800-90B ({summary['sp800_90b_basis']})")
    totals = (
        ("SP 800-90B, the least estimate", _number(summary["sp800_90b_min_entropy"])),
        ("plain, from the commoner bit's share", _number(summary["plain_min_entropy"])),
    )
    print_table(totals, "Min-entropy per bit")


def _number(value: float | None, otherwise: str = "none") -> str:
    return otherwise if value is None else f"{value:.6f}"
