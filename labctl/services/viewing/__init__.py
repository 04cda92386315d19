"""The tasks of the computing process that read stored runs, for the window to show."""
