"""Marks each test with what it needs, and orders the tests for parallel workers."""

import gc

import pytest

# A test gets the marker if it uses one of the fixtures, directly or through another.
MARKERS = {
    "server": {"running", "shared_server", "nginx", "systemd_analyze"},
    "browser": {"chromium"},
}


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(config, items):
    for item in items:
        fixtures = _fixtures_of(item)
        for marker, signs in MARKERS.items():
            if fixtures & signs:
                item.add_marker(marker)
        if isinstance(item, pytest.Function) and hasattr(item.module, "ENCODER"):
            item.add_marker("training")
    if not hasattr(config, "workerinput"):
        return
    for item in items:
        # Long tests are shared out one by one. Other files stay whole, with their fixtures.
        if not (_is_live(item) or _marks_of(item) & {"early", "xdist_group"}):
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))
    items.sort(key=_turn)


def pytest_collection_finish():
    gc.freeze()  # or every search for cycles goes through all of torch and transformers


def pytest_sessionfinish():
    gc.unfreeze()  # or Triton reports what is frozen as leaked


def _fixtures_of(item):
    fixtures = set(getattr(item, "fixturenames", ()))
    # `store` asks for Redis only once it knows its parameter.
    if hasattr(item, "callspec") and item.callspec.params.get("store") == "redis":
        fixtures.add("shared_server")
    return fixtures


def _marks_of(item):
    return {marker.name for marker in item.iter_markers()}


def _is_live(item):
    return item.nodeid.startswith("tests/live/")


def _turn(item):
    """The slowest first, so that no worker is left with a long test at the end."""
    marked = _marks_of(item)
    return "early" not in marked, not _is_live(item), "training" not in marked
