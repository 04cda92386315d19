"""Pure functions of stored streams."""
