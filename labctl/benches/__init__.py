"""From a bench file or a `sim:` name to a connected Bench."""
