"""Workloads, verification, timing, ceilings, and the bridge to asv."""
