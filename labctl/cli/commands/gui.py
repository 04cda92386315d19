"""`labctl gui`."""

import os
import sys
from argparse import ArgumentParser, Namespace

from instruments.core.errors import LabctlError

_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--bench", help="your bench file, or a simulated bench such as sim:b1500:rram"
    )
    parser.add_argument(
        "--seed", type=int, help="the same number repeats a simulated session exactly"
    )


def main(arguments: Namespace) -> int:
    if sys.platform == "linux" and not any(map(os.environ.get, _DISPLAY_VARIABLES)):
        raise LabctlError(
            "There is no display. Start labctl gui from a desktop, or use labctl run."
        )
    try:
        from labctl.gui.qt_libraries import load_qt

        load_qt()
    except (ImportError, OSError) as error:
        raise LabctlError(
            f"Qt cannot be loaded ({error}). On Debian or Ubuntu, install its libraries with: "
            "sudo apt install libegl1 libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 "
            "libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0"
        ) from None
    from labctl.gui.app import launch

    bench = arguments.bench or os.environ.get("LABCTL_BENCH", "")
    return launch(bench, arguments.seed)
