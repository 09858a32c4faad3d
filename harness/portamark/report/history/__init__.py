"""Results over time: asv's site, and the verdict on a night."""
