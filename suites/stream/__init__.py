"""Memory bandwidth, after the kernels of STREAM and BabelStream."""
