"""The backend that builds a recipe with the pinned toolchain."""
