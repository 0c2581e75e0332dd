"""The code that a runner executes with the toolchain's Python. It may import only the standard library."""
