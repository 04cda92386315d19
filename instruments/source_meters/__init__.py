"""Keithley 2400, 2450 and 2600 source meters. Not yet tried on hardware.

`meter.py` says what every model does, and each model's file spells that in its own language.
`smu.py` and `pulser.py` build the roles on it.
"""
