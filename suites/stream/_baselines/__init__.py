"""Baselines of the stream workloads, each in a file of its workload's name."""
