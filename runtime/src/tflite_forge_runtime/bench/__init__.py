"""A benchmark that compares delegates with the CPU: `python -m tflite_forge_runtime.bench`."""
