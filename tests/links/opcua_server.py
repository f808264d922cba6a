"""Runs a test against the `shared` OPC UA server, and publishes to it."""

import asyncio

from asyncua import Client

from platevision.edge.links.config import OpcUaConfig
from platevision.edge.links.guards import RateLimit
from platevision.edge.links.opcua import link as opcua_link
from tests.links.mill_side import DEADLINE_S, HEALTH
from tests.links.opcua_client import request_values, tag


def open_client(link):
    return Client(f"opc.tcp://127.0.0.1:{link.port}", timeout=DEADLINE_S, watchdog_intervall=DEADLINE_S)


def with_server(test):
    def run(shared, monkeypatch):
        runner, service, link, client = shared
        monkeypatch.setattr(opcua_link, "SILENCE_S", DEADLINE_S)
        per_s = OpcUaConfig().max_requests_per_s
        monkeypatch.setattr(link, "_rate", RateLimit(per_s, burst=per_s))  # whatever an earlier test has used up
        service.requests.clear()
        link.incidents.counts.clear()
        runner.run(asyncio.wait_for(test(service, link, client), DEADLINE_S))

    return run


async def status_of(client, path):
    return (await tag(client, path).read_data_value(raise_on_bad_status=False)).StatusCode.name


async def publish(link, client, *messages):
    """Return once the tags show them."""
    heartbeat = int(asyncio.get_running_loop().time() * 1e6) % 2**32
    for message in [*messages, HEALTH.model_copy(update={"heartbeat": heartbeat})]:
        link.publish(message)
    while (await tag(client, "health.heartbeat").read_data_value(raise_on_bad_status=False)).Value.Value != heartbeat:
        await asyncio.sleep(0.01)


def assert_carries(values, message):
    for name, value in request_values(message).items():
        assert name == "fresh" or values[name] == value
