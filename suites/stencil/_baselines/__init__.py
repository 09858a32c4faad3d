"""Baselines of the stencil workloads, each in a file of its workload's name."""
