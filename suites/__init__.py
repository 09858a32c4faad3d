"""The workloads that come with Portamark, one to a file, grouped in folders."""
