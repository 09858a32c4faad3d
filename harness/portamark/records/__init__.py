"""The result schema and its append-only store."""
