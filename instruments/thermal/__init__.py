"""Sources of heat and cold."""
