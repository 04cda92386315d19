"""What the emulators of pulse units share: playing waveforms into the circuit, and measuring."""
