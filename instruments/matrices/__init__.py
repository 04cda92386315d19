"""Switch matrices. Not yet tried on hardware."""
