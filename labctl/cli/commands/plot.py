"""`labctl plot`."""

import textwrap
from argparse import ArgumentParser, Namespace
from pathlib import Path

from labctl.cli.output import print_table
from labctl.comparing.comparisons import KINDS
from labctl.comparing.plots import OPTIONS, comparison_of
from labctl.comparing.source_data import write_source
from labctl.plotting import PrintStyle
from labctl.running.assignments import parse_assignments
from labctl.storage.drafts import require_free_name
from labctl.storage.file_names import unused
from labctl.storage.layout import to_json

_MOST_LISTED = 10

EPILOG = f"""\
example:
  labctl plot wafer sample=W3 y=set_voltage kind=cdf --out set.pdf

Options, written as NAME=VALUE:
  kind=      {", ".join(KINDS)}
  y=         a result, such as set_voltage, hrs, lrs, or resistance for both;
             in an overlay, a column of readings, or current_density
  x=         a setting, a label, another result, or cycle
  by=        give each value of this setting or label a colour
  panels=    give each value a panel; across= is the number of panels in a row
  pool=      count runs that differ in this setting or label as one group
  xlim=, ylim=      limits, such as 1nA..1mA or ..1mA
  xscale=, yscale=  log or linear
  xlabel=, ylabel=  your own words for the axis

Several values, as in kind=overlay,cdf, give a panel each. To choose runs by
their position on the wafer, write x==3."""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="+",
        metavar="RUNS",
        help="files, folders, conditions as in `labctl find`, and the options below",
    )
    parser.add_argument(
        "--out",
        type=Path,
        action="append",
        metavar="FIG.pdf",
        help=".pdf, .svg, or .png at 600 dots an inch; may be repeated (default: figure.pdf)",
    )
    parser.add_argument(
        "--replace", action="store_true", help="overwrite a picture of the same name"
    )
    parser.add_argument(
        "--data", type=Path, metavar="FILE.csv", help="also write the numbers that are plotted"
    )
    add_style_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_style_options(parser: ArgumentParser) -> None:
    parser.add_argument("--width", help="single (89 mm), double (183 mm), or a length such as 85mm")
    parser.add_argument("--height", help="a length such as 60mm (default: to suit the width)")
    parser.add_argument("--font", help="default: Arial, or the nearest that is installed")
    parser.add_argument(
        "--font-size",
        type=float,
        default=PrintStyle.font_size,
        help="in points (default: %(default)g)",
    )


def style_of(arguments: Namespace) -> PrintStyle:
    return PrintStyle(arguments.width, arguments.height, arguments.font, arguments.font_size)


def main(arguments: Namespace) -> None:
    from labctl.plotting.printing import kind_of  # matplotlib takes a while to import

    style, paths = style_of(arguments), arguments.out or [unused(Path("figure.pdf"))]
    for path in paths:
        kind_of(path)
    for path in filter(None, [*(() if arguments.replace else paths), arguments.data]):
        require_free_name(path)
    # `x==3` is a condition on the position.
    own = [
        w for w in arguments.words if w.partition("=")[0] in OPTIONS and "=" in w and "==" not in w
    ]
    runs = [word for word in arguments.words if word not in own]
    figure, series, left_out = comparison_of(*runs, **parse_assignments(own))
    files = [str(figure.save(path, style)) for path in paths]
    if arguments.data:
        write_source(figure, series, arguments.data)
    if arguments.json:
        reasons = [{"name": name, "reason": reason} for name, reason in left_out]
        about = {"simulated": figure.simulated, "caption": figure.caption, "left_out": reasons}
        print(to_json({"files": files} | about))
        return
    print(*files, textwrap.fill(figure.caption, 100), sep="\n")
    more = [("…", f"and {len(left_out) - _MOST_LISTED} more, which --json lists")]
    print_table(left_out[:_MOST_LISTED] + more * (len(left_out) > _MOST_LISTED), "Left out")
