"""Current noise, and the random bits that can be drawn from it."""
