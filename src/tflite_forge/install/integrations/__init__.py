"""The edits for one build system each, which several project types share."""
