"""One module per group of tasks. Every task in this package is offered to users."""
