"""An experiment is a function that takes a `Lab` and yields rows. The report shows its docstring:
the first line as its title, and the rest as its conditions."""
