"""What stands between a procedure and a driver: the device's limits, and a guard for each role."""
