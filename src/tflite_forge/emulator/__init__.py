"""Running iOS, macOS, Android and Linux binaries on Linux, with shims for their system libraries."""
