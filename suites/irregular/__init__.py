"""Indexes and trip counts that come from the data."""
