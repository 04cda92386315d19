"""Replaces pyserial's list of ports, which pyvisa-py imports. It needs what Wine 8 lacks."""

import sys
from types import ModuleType

ports = sys.modules["serial.tools.list_ports_windows"] = ModuleType("list_ports_windows")
ports.comports = lambda include_links=False: []
