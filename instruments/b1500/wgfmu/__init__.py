"""The B1530A WGFMU, through Keysight's instrument library. Not yet tried on hardware."""
