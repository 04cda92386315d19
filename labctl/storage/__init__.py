"""One HDF5 file a run. docs/file-format.md describes it."""
