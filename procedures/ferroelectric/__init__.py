"""The polarisation of ferroelectric films."""
