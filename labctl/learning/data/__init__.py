"""Labelled examples to train on."""
