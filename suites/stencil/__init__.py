"""Sweeps over structured grids."""
