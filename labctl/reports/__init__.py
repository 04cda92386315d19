"""Figures and pages made from stored runs."""
