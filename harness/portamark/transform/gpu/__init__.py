"""The ways in which `Threads` can spread a kernel over a GPU. Each gives a `Mapping` or None."""
