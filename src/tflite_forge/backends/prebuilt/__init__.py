"""The backend for binaries that another tool built."""
