"""The parts of the `bench` task that the runtime package does not have: builds in `dist/`, Rich and HTML."""
