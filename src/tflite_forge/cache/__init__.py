"""The per-user cache: its layout, its cleanup, and the remote compile cache."""
