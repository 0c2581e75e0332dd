"""The sources of binaries. A backend plans and produces them; `pipeline` packages and verifies them."""
