"""The parts of every analysis: the Table that it sees, the Result that it returns, and fits."""
