"""The proxy's Prometheus metrics. No label holds anything that a caller wrote."""

from collections.abc import Iterator

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector

from toolsift.integrations.tally import Tally
from toolsift.integrations.wire.endpoints import Endpoint
from toolsift.router import ToolRouter


class Metrics:
    def __init__(self, tally: Tally, router: ToolRouter) -> None:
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
        registry.register(_RoutingCollector(tally, router))
        self.broken_streams = Counter("toolsift_broken_streams", "Replies that either side cut.", registry=registry)
        self.dropped_lessons = Counter("toolsift_dropped_lessons", "Calls not learned from.", registry=registry)

    def count_response(self, endpoint: Endpoint | None, status: int) -> None:
        self._requests.labels(endpoint.format.api if endpoint and endpoint.generates else "other", status).inc()

    async def page(self, _: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self._registry), headers={"content-type": CONTENT_TYPE_LATEST})


class _RoutingCollector(Collector):
    def __init__(self, tally: Tally, router: ToolRouter) -> None:
        self._tally, self._router = tally, router

    def collect(self) -> Iterator[Metric]:
        faults = CounterMetricFamily("toolsift_faults", "Failures that routing worked around.", labels=["part"])
        for part, count in ({"encoder": 0, "index": 0} | self._router.faults).items():
            faults.add_metric([part], count)
        yield faults
        counts = self._tally.counts
        for name, meaning, value in (
            ("tools_bound", "Tools bound.", counts.tools_bound),
            ("tools_left_out", "Permitted tools not bound.", counts.tools_left_out),
            ("calls", "Calls that the model made.", counts.calls),
            ("missed_calls", "Calls to a tool that was not bound.", counts.missed_calls),
            ("searches", "Calls to the search tool.", counts.searches),
            ("cost_routed_tokens", "Estimated input, with the cache counted.", counts.cost_routed),
            ("cost_all_tokens", "The same with every tool bound.", counts.cost_all),
            ("uncounted_requests", "Requests that could not be counted or recorded.", counts.failures),
        ):
            yield CounterMetricFamily(f"toolsift_{name}", meaning, value)
        saved = counts.cost_all - counts.cost_routed
        yield GaugeMetricFamily(
            "toolsift_tokens_saved_total", "Their difference, which falls if routing costs more.", saved
        )
