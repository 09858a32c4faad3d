"""Where each array is valid, the launch queue, the granularities, and `offload` itself."""
