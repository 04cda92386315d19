"""What every layer shares: requests, roles, units, errors, the clock and the device profile."""
