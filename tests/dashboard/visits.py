"""Ways to call on a running dashboard."""

import re
from contextlib import contextmanager
from datetime import timedelta

import httpx
from cryptography.hazmat.primitives.serialization import Encoding

from platevision.edge.links.certificates import make_certificate
from tests.service import plant

PASSWORD = "heiße Bramme 7"


def shared_dashboard(folder):
    """The configuration of one that other machines could reach, though it listens on loopback."""
    certificate = make_certificate(folder / "web.der", "web", ["127.0.0.1"], timedelta(days=1))
    (folder / "web.pem").write_bytes(certificate.public_bytes(Encoding.PEM))
    return {"port": 0, "names": ["127.0.0.1"], "tls": {"certificate": "web.pem", "key": "web.key.pem"}}


def address_of(service):
    service.wait_for_log("running in")
    return re.search(r"the dashboard is at (\S+)", service.log)[1]


def client_of(service, **options):
    return httpx.Client(base_url=address_of(service) + "api", timeout=plant.PATIENCE_S, trust_env=False, **options)


def log_in(client, name="pulpit", password=PASSWORD):
    return client.post("session", json={"name": name, "password": password})


@contextmanager
def opened(browser, address):
    """A page that must raise no script error, break no security policy and load nothing from elsewhere."""
    with browser.new_context(viewport={"width": 1280, "height": 720}, ignore_https_errors=True) as context:
        page, complaints = context.new_page(), []
        page.set_default_timeout(1000 * plant.PATIENCE_S)
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("console", lambda said: "Failed to load resource" in said.text or complaints.append(said.text))
        page.on("request", lambda sent: address in sent.url or complaints.append(sent.url))
        page.goto(address)
        yield page
        assert complaints == []


def fill_login(page, name, password):
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Password").fill(password)
    page.locator("#login").get_by_role("button", name="Log in").click()
