"""Readers for binaries, models, and the directories and archives that contain them. They apply no rules."""

from tflite_forge.binary.facts import SliceFacts
from tflite_forge.binary.reader import read_slices

__all__ = ["SliceFacts", "read_slices"]
