"""A companion process that makes a bench safe if its program dies.

`launch` runs in the program. `watch` and then `rescue` run in the guardian.
"""
