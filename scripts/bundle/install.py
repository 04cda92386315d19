"""Installs labctl from the bundle that holds this file, for this user, and leaves two shortcuts.

It runs on the lab PC's own Python, so it uses only the standard library.
"""

import ctypes
import os
import subprocess
import sys
import venv
from ctypes.wintypes import LPCWSTR
from pathlib import Path
from uuid import UUID

BUNDLE = Path(__file__).resolve().parents[1]
START_MENU, DOCUMENTS, DESKTOP = 2, 5, 16  # Windows' numbers for these folders

SHELL_LINK = "00021401-0000-0000-c000-000000000046"
LINK_INTERFACE = "000214f9-0000-0000-c000-000000000046"
FILE_INTERFACE = "0000010b-0000-0000-c000-000000000046"
# The places of methods in those interfaces.
QUERY_INTERFACE, SAVE, SET_FOLDER, SET_ARGUMENTS, SET_TARGET = 0, 6, 9, 11, 20


def users_folder(number: int) -> Path:
    """It may have been moved, as OneDrive does."""
    path = ctypes.create_unicode_buffer(260)
    ctypes.oledll.shell32.SHGetFolderPathW(None, number, None, 0, path)
    return Path(path.value)


def call(thing: ctypes.c_void_p, place: int, *arguments: object) -> None:
    """Call a method of a COM object. Each argument is the size of a pointer."""
    method = ctypes.WINFUNCTYPE(ctypes.HRESULT, *[ctypes.c_void_p] * len(arguments))
    method(place, "method")(thing, *arguments)


def write_shortcut(path: Path, target: Path, arguments: str, folder: Path) -> None:
    link, file = ctypes.c_void_p(), ctypes.c_void_p()
    ctypes.oledll.ole32.CoInitialize(None)
    ctypes.oledll.ole32.CoCreateInstance(
        UUID(SHELL_LINK).bytes_le, None, 1, UUID(LINK_INTERFACE).bytes_le, ctypes.byref(link)
    )
    call(link, SET_TARGET, LPCWSTR(str(target)))
    call(link, SET_ARGUMENTS, LPCWSTR(arguments))
    call(link, SET_FOLDER, LPCWSTR(str(folder)))
    call(link, QUERY_INTERFACE, UUID(FILE_INTERFACE).bytes_le, ctypes.byref(file))
    call(file, SAVE, LPCWSTR(str(path)), 1)


def install(wheel: Path, home: Path) -> None:
    if not (home / "Scripts" / "pip.exe").exists():
        venv.create(home, with_pip=True)
    pip = [home / "Scripts" / "python.exe", "-m", "pip", "--isolated", "install", "--no-deps"]
    pip += ["--no-index", "--disable-pip-version-check", "--quiet", "--find-links", BUNDLE]
    # Python compiles the modules that are used, which are few of them all, as it first loads them.
    subprocess.run([*pip, "--no-compile", "-r", BUNDLE / "requirements.txt"], check=True)
    subprocess.run([*pip, "--force-reinstall", wheel], check=True)


def main() -> None:
    (wheel,) = BUNDLE.glob("labctl-*.whl")
    version = wheel.name.split("-")[1]
    # A folder for each version, so that an upgrade leaves a running measurement alone.
    name = f"labctl-{version}-py{sys.version_info.major}{sys.version_info.minor}"
    home = Path(os.environ["LOCALAPPDATA"], name)
    print(f"Installing labctl {version} in {home}. This takes a few minutes.", flush=True)
    install(wheel, home)
    scripts = home / "Scripts"
    # The shortcut has no console in which to say that Qt does not load.
    subprocess.run([scripts / "python.exe", "-c", "import PyQt6.QtWidgets"], check=True)
    work = users_folder(DOCUMENTS) / "labctl"
    work.mkdir(parents=True, exist_ok=True)
    prompt = Path(os.environ["COMSPEC"]), f'/k call "{scripts / "activate.bat"}"'
    for folder in map(users_folder, (DESKTOP, START_MENU)):
        write_shortcut(folder / "labctl.lnk", scripts / "pythonw.exe", "-P -m labctl gui", work)
        write_shortcut(folder / "labctl prompt.lnk", *prompt, work)
    print(f'Done. Open "labctl" on the desktop. Its runs go to {work}.')


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")
    try:
        main()
    except subprocess.CalledProcessError:
        sys.exit("labctl was not installed, for the reason above. Is the whole bundle here?")
    except OSError as error:
        sys.exit(f"labctl was not installed: {error}")
