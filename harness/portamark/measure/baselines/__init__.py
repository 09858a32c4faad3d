"""Other implementations of a workload, verified and timed like its generated variants."""
