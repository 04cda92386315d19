"""The Array tab: a map of the cells, and what can be done to the chosen ones."""
