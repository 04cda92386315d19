"""The commands and the measuring side of the B1500A's SMUs."""
