"""The commands, waveforms and measuring side of the 4200's pulse cards."""
