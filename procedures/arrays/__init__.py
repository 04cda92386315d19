"""Jobs on many cells: mapping, programming and calibrating an array."""
