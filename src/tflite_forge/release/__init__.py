"""Staging the builds in `dist/` as release assets, and uploading them to a release server."""
