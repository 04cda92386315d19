"""A Keithley 4200 or 4200A that speaks KXCI. It follows documents, and has met no unit."""

from simulated_backends.emulators.k4200.emulator import K4200Emulator

__all__ = ["K4200Emulator"]
