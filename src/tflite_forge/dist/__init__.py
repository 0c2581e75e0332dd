"""The output directories in `dist/`: their manifests, ownership checks and up-to-date checks."""
