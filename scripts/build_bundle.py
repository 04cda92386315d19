"""Builds a folder of wheels that installs labctl on an offline 64-bit Windows PC.

python scripts/build_bundle.py FOLDER [--python 3.12]
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
STARTER = "_install.cmd"  # so named that it comes before the wheels


def python_module(*words: object) -> None:
    subprocess.run([sys.executable, "-m", *map(str, words)], check=True)


def add_installer(folder: Path, version: str) -> None:
    sources = CHECKOUT / "scripts" / "bundle"
    starter = (sources / "install.cmd").read_text("ascii").replace("@PYTHON@", version)
    (folder / STARTER).write_text(starter, "ascii", newline="\r\n")
    (folder / "installer").mkdir(exist_ok=True)
    shutil.copy(sources / "install.py", folder / "installer")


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
    for earlier in folder.glob("labctl-*.whl"):
        earlier.unlink()
    python_module("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, CHECKOUT)
    add_installer(folder, version)
    print(f"Copy {folder} to the lab PC, and double-click {STARTER} in it.")


if __name__ == "__main__":
    main()
