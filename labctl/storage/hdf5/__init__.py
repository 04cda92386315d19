"""HDF5 at close quarters: making a file, appending safely, and telling damage from data."""
