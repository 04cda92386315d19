"""A Keysight B1500A that speaks FLEX. It follows documents and captures, and has met no unit."""

from simulated_backends.emulators.b1500.emulator import B1500Emulator

__all__ = ["B1500Emulator"]
