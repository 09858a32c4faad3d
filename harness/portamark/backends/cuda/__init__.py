"""The CUDA backend: one runtime over CuPy, or over an emulator on the host."""
