"""External evidence for the declarations and symbols of Apple's systems, fetched by name and version."""
