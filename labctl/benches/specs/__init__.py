"""The built-in instruments' specs. A module put here is found, as a plug-in is.

All are imported to read any bench file, so each imports its driver and emulator only when used.
"""
