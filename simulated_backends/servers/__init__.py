"""Emulators on loopback ports, for clients in other processes."""
