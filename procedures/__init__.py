"""What to apply to a device and what to record. Acquisition only."""
