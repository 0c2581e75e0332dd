"""Test tiers, and the fixtures that tests of every area share."""

import signal

import pytest

from tests.support import real_files

pytest_plugins = ["tests.support.fixtures", "tests.support.drivers"]

MARKERS_BY_TIER = {"unit": set(), "quick": set(), "ci": {"real"}, "full": {"real", "full"}}
"""The real-build markers that each tier allows."""


@pytest.fixture(scope="session")
def heavy_dependency():
    """Exclude from `--tier=unit` every test that depends on this fixture, directly or indirectly.

    A fixture that needs the toolchain, a real build or an external service requests it.
    """


def pytest_addoption(parser):
    parser.addoption("--tier", choices=MARKERS_BY_TIER, default="quick", help="which real builds to use")
    parser.addoption("--area", action="append", default=[], help="run only the real-build tests of this area")


def pytest_configure(config):
    real_files.is_offline = config.getoption("tier") == "unit"
    # A shell's background job ignores SIGINT, and the subprocesses that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _is_heavy(item):
    if heavy_dependency.__name__ in item.fixturenames:
        return True
    return item.get_closest_marker("slow") is not None


def _is_selected(item, tier, areas):
    if tier == "unit" and _is_heavy(item):
        return False
    markers = [marker for marker in item.iter_markers() if marker.name in MARKERS_BY_TIER["full"]]
    if areas and not any(marker.args[0] in areas for marker in markers):
        return False
    return all(marker.name in MARKERS_BY_TIER[tier] for marker in markers)


def pytest_collection_modifyitems(config, items):
    tier = config.getoption("tier")
    areas = set(config.getoption("area"))
    config.hook.pytest_deselected(items=[item for item in items if not _is_selected(item, tier, areas)])
    items[:] = [item for item in items if _is_selected(item, tier, areas)]
