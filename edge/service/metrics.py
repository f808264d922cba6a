"""Prometheus metrics. docs/operation.md lists them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, start_http_server

from platevision.core.messages import Refused, Reply, Request, Setup
from platevision.edge.links.factory import ListeningLink
from platevision.edge.links.guards import explaining_bind_errors
from platevision.edge.service.config import MetricsConfig
from platevision.edge.status.snapshot import Snapshot

REPLY_BUCKETS_S = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.5, 2)
CAMERA_COUNTS = ("frames", "dropped_frames", "refused_frames", "restarts")


class Metrics:
    """The service's counters and gauges. The label `stand` holds a camera's name."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, namespace="platevision", registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, labels, namespace="platevision", registry=registry)

        self.ends = counter("ends", "Verdicts on ends, changed ones included", "stand", "code")
        self.history_bytes = gauge("history_bytes", "Database and key frames")
        self._requests = counter("requests", "Messages from the mill", "type", "outcome")
        self._setups = {
            "broadsiding": counter("setups", "New sets of settings", "code"),
            "sizing": counter("sizing_setups", "New sets of settings for the sizing pass", "code"),
        }
        self._reply_s = Histogram(
            "platevision_reply_seconds", "Time to answer", ["type"], buckets=REPLY_BUCKETS_S, registry=registry
        )
        self._state = gauge("state", "Always 1; the labels tell the state", "health", "mode", "model")
        self._alarms = gauge("alarm", "1 for each active alarm", "name")
        self._camera_up = gauge("camera_up", "1 while the camera delivers frames", "stand")
        self._camera_counts = {name: counter(f"camera_{name}", "Since the start", "stand") for name in CAMERA_COUNTS}
        self._connections = gauge("link_connections", "Clients that are connected", "link")
        self._incidents = counter("link_incidents", "What a link has turned away", "link", "code")
        self._counted: dict[Counter, int] = {}

    def count_reply(self, request: Request, reply: Reply, seconds: float) -> None:
        """Count one answered message, and the time that it took."""
        self._reply_s.labels(request.type).observe(seconds)
        self._requests.labels(request.type, reply.code if isinstance(reply, Refused) else "answered").inc()
        if isinstance(reply, Setup) and reply.fresh:
            self._setups[reply.profiled_pass].labels(reply.code).inc()

    def show(self, snapshot: Snapshot, links: Iterable[ListeningLink]) -> None:
        """Bring the gauges and the cameras' and links' counters up to date."""
        self._state.clear()
        self._state.labels(snapshot.health, snapshot.mode, snapshot.model or "").set(1)
        self._alarms.clear()
        for alarm in snapshot.alarms:
            self._alarms.labels(alarm.name).set(1)
        for camera, status in snapshot.cameras.items():
            self._camera_up.labels(camera).set(status.healthy)
            for name, counter in self._camera_counts.items():
                self._count_up(counter.labels(camera), getattr(status, name))
        for link in links:
            self._connections.labels(link.name).set(link.connection_count)
            for code, count in link.incidents.counts.items():
                self._count_up(self._incidents.labels(link.name, code), count)

    def _count_up(self, counter: Counter, total: int) -> None:
        counter.inc(max(0, total - self._counted.get(counter, 0)))
        self._counted[counter] = total

    @contextmanager
    def served(self, config: MetricsConfig) -> Iterator[None]:
        """Serve the metrics over HTTP for as long as the block runs."""
        with explaining_bind_errors("metrics", str(config.host), config.port):
            server, _ = start_http_server(config.port, str(config.host), self._registry)
        with server:
            try:
                yield
            finally:
                server.shutdown()
