"""Utilities that all other packages use: errors, files, versions, progress reporting and HTTP."""
