"""Campaigns: procedures over devices, cells, temperatures and grids, from one TOML file."""
