"""Fetching pinned archives, source excerpts and conda packages into the cache."""
