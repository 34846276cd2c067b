"""Prometheus metrics. Those about jobs come from the database, so they count every machine's work."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from cmdpkit_app.store.jobs import count_by_state, longest_wait
from cmdpkit_app.store.sql.database import Database
from cmdpkit_app.store.workers import ready_slots


class Metrics(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database
        self.registry = CollectorRegistry()
        self.requests = Histogram(
            "cmdpkit_request_seconds",
            "The time until a reply starts.",
            ["route", "status"],
            buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 60),
            registry=self.registry,
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        with self._database.read() as connection:
            counts = count_by_state(connection)
            wait, slots = longest_wait(connection), ready_slots(connection)
        jobs = GaugeMetricFamily("cmdpkit_jobs", "The stored jobs in each state.", labels=["state"])
        for state, count in counts.items():
            jobs.add_metric([state], count)
        yield jobs
        yield GaugeMetricFamily("cmdpkit_longest_wait_seconds", "The age of the oldest queued job.", wait)
        yield GaugeMetricFamily(
            "cmdpkit_worker_slots", "How many jobs the ready workers can run at once.", slots
        )
