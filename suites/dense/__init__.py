"""Dense linear algebra and its kin, after the mathematics of PolyBench's kernels."""
