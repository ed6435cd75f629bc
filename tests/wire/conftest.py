import pytest

from providers import Provider
from toolsift import ToolRouter
from wire.callers import APIS, Caller


@pytest.fixture(scope="session")
def running_provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    return running_provider


@pytest.fixture(scope="session")
def empty_router():
    return ToolRouter([])


@pytest.fixture(params=["sync", "async", "proxy"])
def surface(request):
    return request.param


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def connect(provider, router):
    """Makes callers, and closes them after the test."""
    callers = []

    def connect(api, surface="sync", stream=False, router=router, **options):
        callers.append(Caller(provider, router, api, surface, stream, **options))
        return callers[-1]

    yield connect
    for caller in callers:
        caller.close()
