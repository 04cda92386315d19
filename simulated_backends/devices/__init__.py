"""Device models: state equations over arrays of cells."""
