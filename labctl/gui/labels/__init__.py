"""The row that says which device is being measured, and takes notes."""
