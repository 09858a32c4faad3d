"""The CPU backend: Numba compiles a serial kernel, and a team of bound threads runs it."""
