"""Baselines of the layout workloads, each in a file of its workload's name."""
