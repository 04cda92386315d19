"""Switch matrices. What their relays join is left to `on_change`."""
