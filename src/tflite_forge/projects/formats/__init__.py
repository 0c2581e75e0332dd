"""Each module reads or edits one file format, and knows nothing about project types."""
