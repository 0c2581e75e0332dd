"""The part of the emulator that runs under the toolchain's Python, on the host or in the container."""
