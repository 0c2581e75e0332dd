"""The backend that builds another version of TensorFlow Lite or LiteRT with its Bazel workspace."""
