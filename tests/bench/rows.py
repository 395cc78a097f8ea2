"""What a measure yields, and how samples become figures."""

import statistics
import time
from dataclasses import dataclass


@dataclass
class Row:
    """One figure for each route that has one, and perhaps a target for cellblock's."""

    title: str
    values: dict[str, float]
    max_value: float | None = None
    min_gain_on_peer: float | None = None


def turns(items, rounds):
    """Every item once a round, starting one further on each time, so that drift hits all alike."""
    for start in range(rounds):
        for index in range(len(items)):
            yield items[(start + index) % len(items)]


def elapsed_ms(start):
    return (time.perf_counter() - start) * 1000


def summary(samples, statistic):
    return {name: statistic(values) for name, values in samples.items()}


def p99(values):
    return statistics.quantiles(values, n=100, method="inclusive")[-1] if values[1:] else values[0]


def against_peer(title, ours, peers, gain):
    """A row for the medians, with a target, and one for the 99th percentiles."""
    samples = {"cellblock": ours, "jupyter_server": peers}
    yield Row(f"{title}, median (ms)", summary(samples, statistics.median), min_gain_on_peer=gain)
    yield Row("The same, p99 (ms)", summary(samples, p99))
