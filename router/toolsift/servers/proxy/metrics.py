"""The proxy's Prometheus metrics. No label holds anything that a caller wrote."""

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import generate_latest

from toolsift.integrations.wire.endpoints import Endpoint
from toolsift.selection.result import Selection


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter("toolsift_requests", "Requests answered.", ["api", "status"], registry=registry)
        self.in_flight = Gauge("toolsift_requests_in_flight", "Requests being served.", registry=registry)
        self.routing_seconds = Histogram(
            "toolsift_routing_seconds",
            "Time to choose a request's tools.",
            buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 1, 10),
            registry=registry,
        )
        self._bound = Counter("toolsift_tools_bound", "Tools sent upstream.", registry=registry)
        self._left_out = Counter("toolsift_tools_left_out", "Permitted tools not sent.", registry=registry)
        self._saved = Counter("toolsift_tokens_saved", "Estimated schema tokens not sent.", registry=registry)
        self.searches = Counter("toolsift_searches", "Calls to the search tool.", registry=registry)
        self.broken_streams = Counter("toolsift_broken_streams", "Replies that either side cut.", registry=registry)
        self.dropped_lessons = Counter("toolsift_dropped_lessons", "Calls not learned from.", registry=registry)

    def count_response(self, endpoint: Endpoint | None, status: int) -> None:
        self._requests.labels(endpoint.format.api if endpoint and endpoint.generates else "other", status).inc()

    def count_selection(self, selection: Selection) -> None:
        self._bound.inc(len(selection.hits))
        self._left_out.inc(selection.left_out)
        self._saved.inc(selection.tokens_saved)

    async def page(self, _: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self._registry), headers={"content-type": CONTENT_TYPE_LATEST})
