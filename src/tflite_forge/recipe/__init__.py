"""The schemas and loaders of recipes and of the toolchain's configuration."""
