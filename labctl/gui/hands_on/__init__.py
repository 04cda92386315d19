"""Working on one device by hand: form, set, reset, read and pulse."""
