"""Carries out a run: checking, recording, resuming, rehearsing and replaying."""
