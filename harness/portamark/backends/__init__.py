"""One small device interface, and its CPU, OpenCL and CUDA implementations."""
