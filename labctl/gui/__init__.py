"""The measurement window: a view over the same runner and procedures as the command line."""
