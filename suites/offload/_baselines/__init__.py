"""Baselines of the offload workloads, each in a file of its workload's name."""
