"""The Set-up tab: instruments, wiring, limits, their check, and the data folder."""
