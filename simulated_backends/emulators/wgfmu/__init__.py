"""A B1530A WGFMU with its library and RSUs. It follows documents, and has met no unit."""

from simulated_backends.emulators.wgfmu.emulator import B1500WithWgfmu

__all__ = ["B1500WithWgfmu"]
