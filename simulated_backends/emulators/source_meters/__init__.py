"""Keithley 2400, 2450 and 2600 source meters: one model of a channel, and three languages."""
