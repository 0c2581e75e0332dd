"""Applying and reverting changes to files, atomically. This package knows no project type."""
