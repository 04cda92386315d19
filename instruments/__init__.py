"""Roles, the bench and its guards, and the instrument drivers."""
