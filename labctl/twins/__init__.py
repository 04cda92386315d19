"""Digital twins: device models fitted to a user's data, and written as presets."""
