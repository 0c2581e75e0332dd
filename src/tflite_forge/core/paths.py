"""The locations of tflite-forge's data files and of the per-user cache."""

import os
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
CACHE_VARIABLE = "TFLITE_FORGE_CACHE"


def get_data_directory(name: str) -> Path:
    """Return the data directory `name`: `recipes`, `templates`, `docker` or `runtime`.

    It is in the root of a checkout, or in `tflite_forge_data` next to an installed package.
    """
    is_checkout = PACKAGE_DIRECTORY.parent.name == "src"
    data_root = (
        PACKAGE_DIRECTORY.parents[1] if is_checkout else PACKAGE_DIRECTORY.parent / "tflite_forge_data"
    )
    return data_root / name


def get_cache_directory() -> Path:
    """Return the per-user cache directory, which all checkouts share."""
    import platformdirs

    directory = os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("tflite-forge", appauthor=False)
    return Path(directory).expanduser().resolve()
