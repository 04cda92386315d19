"""Current noise: spectra, telegraph levels, and the random bits that are made from it."""
