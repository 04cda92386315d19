"""Builds a folder of wheels that installs labctl on an offline 64-bit Windows PC.

python scripts/build_bundle.py FOLDER [--python 3.12]
"""

import argparse
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def python_module(*words: object) -> None:
    subprocess.run([sys.executable, "-m", *map(str, words)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--python", default="3.12", help="the version on the lab PC")
    arguments = parser.parse_args()
    folder, version = arguments.folder, arguments.python
    folder.mkdir(parents=True, exist_ok=True)
    pins = folder / "requirements.txt"
    # pip would resolve for this machine, and so miss the packages that only Windows needs.
    python_module(
        *("uv", "pip", "compile", CHECKOUT / "pyproject.toml", "--output-file", pins, "--quiet"),
        *("--python-platform", "x86_64-pc-windows-msvc", "--python-version", version),
        *("--only-binary", ":all:", "--no-header", "--no-annotate"),
    )
    python_module(
        *("pip", "download", "--quiet", "--no-deps", "--requirement", pins, "--dest", folder),
        *("--platform", "win_amd64", "--python-version", version, "--only-binary", ":all:"),
    )
    python_module("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, CHECKOUT)
    print(
        f"On the lab PC: py -{version} -m pip install --no-index --find-links {folder.name} labctl"
    )


if __name__ == "__main__":
    main()
