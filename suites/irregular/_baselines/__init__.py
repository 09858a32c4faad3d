"""Baselines of the irregular workloads, each in a file of its workload's name."""
