"""Baselines of the dense workloads, each in a file of its workload's name."""
