"""A run's plots and results, live or stored."""
