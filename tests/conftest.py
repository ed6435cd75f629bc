import json

import pytest
from hypothesis import HealthCheck, settings

from toolsift import ToolRouter
from toolsift.catalog import BUNDLED

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture
def catalog():
    """A fresh copy of the bundled tools."""
    return json.loads(BUNDLED.read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def router():
    """Over the bundled catalog, shared by all tests: do not change or teach it."""
    return ToolRouter(BUNDLED)
