"""IR to text: Python for Numba, and C in the CUDA and OpenCL dialects."""
