"""The charge that a ferroelectric switches."""
