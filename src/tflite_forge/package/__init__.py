"""Packaging of linked binaries as frameworks, podspecs, wheels and zip archives."""
