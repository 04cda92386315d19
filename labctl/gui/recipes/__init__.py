"""Recipes: plan files that are built, run and mapped in the window."""
