"""One reader for each layout of file. They find the tables, and leave their meaning open."""
