"""The connection to an instrument, and what line-based drivers share."""
