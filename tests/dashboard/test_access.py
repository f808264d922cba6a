"""Logins, changes and guards, against the real service."""

import asyncio
import shutil
import socket
import ssl

import pytest
from fastapi import HTTPException
from pydantic import ValidationError

from platevision.core.errors import InputError
from platevision.edge.dashboard import sessions
from platevision.edge.dashboard.config import DashboardConfig
from platevision.edge.dashboard.logins import Logins
from platevision.edge.dashboard.server import listen
from tests.dashboard.visits import PASSWORD, client_of, log_in, shared_dashboard
from tests.service import plant

CHANGES = {"mode": {"mode": "shadow"}, "model": {"model": "x"}, "acknowledge": {"alarm": "x"}}
CHANGES |= {"rollback": {}, "release": {}}
VIEWS = ("live", "cameras/roughing", "pieces", "pieces/1", "frames/1", "trends", "proof", "learning", "controls")


def statuses(client):
    return {client.post(path, json=body).status_code for path, body in CHANGES.items()}


def test_changes_need_a_login_that_may_make_them(client):
    assert statuses(client) == {401}
    assert log_in(client, password="not the password").json() == log_in(client, name="nobody").json()
    cookie = log_in(client, "wall").headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie
    assert statuses(client) == {403}
    kept = dict(client.cookies)
    client.delete("session")
    client.cookies.update(kept)
    assert statuses(client) == {401}
    assert client.get("live").json()["mode"] == "advisory"


def test_changes_take_effect_and_are_logged_by_name(client, mill, bundle, unready_bundle):
    log_in(client)
    model = client.get("live").json()["model"]
    shutil.copytree(bundle, mill.folder / "data" / "bundles" / "copied")
    shutil.copytree(unready_bundle, mill.folder / "data" / "bundles" / "unready")
    client.post("rollback").raise_for_status()
    assert client.get("live").json().items() >= {"model": "constant-volume", "learning": "pinned"}.items()
    client.post("release").raise_for_status()
    assert client.get("live").json()["learning"] == "on" and client.post("release").status_code == 400
    assert "Not ready" in client.post("model", json={"model": "unready"}).json()["detail"]
    assert client.post("model", json={"model": str(bundle)}).status_code == 400
    for _ in range(2):  # the second changes nothing, and is not logged
        client.post("model", json={"model": "copied"}).raise_for_status()
    for mode in ("shadow", "shadow", "advisory"):
        client.post("mode", json={"mode": mode}).raise_for_status()
        assert client.get("live").json().items() >= {"mode": mode, "model": model}.items()
    logged = client.get("controls").json()["changes"][:5]
    assert [change["value"] for change in logged] == ["advisory", "shadow", model, "", ""]
    assert [change["kind"] for change in logged[2:]] == ["model", "release", "rollback"]
    assert {change["who"] for change in logged} == {"pulpit (dashboard)"}


def test_a_rollback_goes_only_where_it_says_and_each_model_is_listed_once(client, mill, simulated_bundle):
    log_in(client)
    shelf, first = mill.folder / "data" / "bundles", client.get("live").json()["model"]
    shutil.copytree(simulated_bundle, shelf / "new-bundle")
    client.post("model", json={"model": "new-bundle"}).raise_for_status()
    second, controls = client.get("live").json()["model"], client.get("controls").json()
    (listed,) = (each for each in controls["bundles"] if "new-bundle" in each["folders"] or each["id"] == second)
    assert listed.items() >= {"id": second, "simulated": True, "pieces": 80}.items()
    assert listed["trained_at"] and listed["verdict"].startswith("Ready: ") and controls["rollback"]["to"] == first

    (shelf / first).rename(mill.folder / "away")
    assert "gone or damaged" in client.get("controls").json()["rollback"]["problem"]
    assert "no such folder" in client.post("rollback").json()["detail"]
    assert client.get("live").json()["model"] == second
    (mill.folder / "away").rename(shelf / first)
    assert [client.post("rollback", json={"to": first}).status_code for _ in range(2)] == [204, 400]
    assert client.get("live").json()["model"] == first


def test_only_displays_that_are_still_logged_in_outlast_a_restart(tmp_path, mill):
    shutil.copy(mill.folder / "data" / "logins.json", tmp_path)
    desk = sessions.Sessions(tmp_path)
    tokens = [asyncio.run(desk.open(name, PASSWORD, "127.0.0.1")) for name in ("wall", "wall", "pulpit")]
    desk.close(tokens[1])
    assert [bool(sessions.Sessions(tmp_path).find(token)) for token in tokens] == [True, False, False]
    assert tokens[0] not in (tmp_path / sessions.DISPLAYS_FILE).read_text()
    desk.logins.set("wall", "another password")
    assert sessions.Sessions(tmp_path).find(tokens[0]) is None


def test_other_sites_cannot_use_an_operators_browser(client):
    log_in(client)
    for headers in ({"Origin": "http://other.example"}, {"Host": "other.example"}, {"Sec-Fetch-Site": "cross-site"}):
        assert client.post("mode", json={"mode": "closed_loop"}, headers=headers).status_code == 403
    live = client.get("live")
    assert live.json()["mode"] == "advisory"
    assert "default-src 'self'" in live.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("trends?since=nan", 400),
        ("proof?since=2&until=1", 400),
        ("trends?since=-1e300&until=1e300", 200),
        ("pieces?piece_id=%00%27%FF", 200),
        (f"pieces/{2**70}", 400),
        ("pieces/999999", 404),
        ("frames/999999", 404),
        ("cameras/finishing", 404),
    ],
)
def test_odd_questions_get_plain_answers(client, path, status):
    answer = client.get(path)
    assert answer.status_code == status
    assert status == 200 or isinstance(answer.json()["detail"], str)


def test_a_shared_dashboard_uses_tls_and_shows_nothing_without_a_login(tmp_path, platevision):
    config = plant.write_config(tmp_path, dashboard=shared_dashboard(tmp_path))
    trust = ssl.create_default_context(cafile=tmp_path / "web.pem")
    with plant.ServiceProcess(config) as service, client_of(service, verify=trust) as client:
        assert client.base_url.scheme == "https"
        assert {client.get(path).status_code for path in VIEWS} == {401}
        assert "platevision login set" in log_in(client).json()["detail"]
        assert "10 to 200" in platevision("login", "set", config, "pulpit", input="short\n", exit_code=2).stderr
        Logins(tmp_path / "data").set("pulpit", "the old password", may_change=False)
        assert "to view only" in platevision("login", "set", config, "pulpit", input=f"{PASSWORD}\r\n").stderr
        assert "pulpit" in platevision("login", "list", config).stdout
        assert "Secure" in log_in(client).headers["set-cookie"]
        assert client.get("live").json()["user"] == "pulpit" and statuses(client) == {403}
        platevision("login", "remove", config, "pulpit")
        assert client.get("live").status_code == 401
        assert service.stop() == 0
        assert PASSWORD not in service.log and "Traceback" not in service.log


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"host": "192.0.2.7"}, "must not travel in clear"),
        ({"names": ["gauge.example"]}, "must not travel in clear"),
        ({"host": "0.0.0.0", "tls": {"certificate": "a", "key": "b"}}, "list in names"),
    ],
)
def test_an_unsafe_configuration_is_refused(keys, cause):
    with pytest.raises(ValidationError, match=cause):
        DashboardConfig.model_validate(keys)


def test_a_taken_port_and_a_bad_certificate_are_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(InputError, match="already in use"):
        listen(DashboardConfig(port=other.getsockname()[1]))
    (text := tmp_path / "web.pem").write_text("no certificate")
    with pytest.raises(InputError, match=r"web\.pem: are not a PEM certificate"):
        listen(DashboardConfig(port=0, tls={"certificate": text, "key": text}))


def test_passwords_are_kept_salted_hashed_and_private(mill):
    path, logins = mill.folder / "data" / "logins.json", Logins(mill.folder / "data").read()
    assert "Bramme" not in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600
    assert logins["pulpit"].scrypt != logins["wall"].scrypt


def test_attempts_are_limited_for_each_address_and_sessions_run_out(tmp_path, monkeypatch):
    monkeypatch.setattr(sessions, "ATTEMPTS_AT_ONCE", 2)
    monkeypatch.setattr(sessions, "ATTEMPTS_PER_S", 1e-4)
    Logins(tmp_path).set("pulpit", PASSWORD)
    desk = sessions.Sessions(tmp_path)
    for password, status in (("wrong", 401), ("wrong", 401), (PASSWORD, 429)):
        with pytest.raises(HTTPException) as refusal:
            asyncio.run(desk.open("pulpit", password, "127.0.0.2"))
        assert refusal.value.status_code == status
    token = asyncio.run(desk.open("pulpit", PASSWORD, "127.0.0.3"))
    assert desk.find(token).name == "pulpit"
    monkeypatch.setattr(sessions, "SESSION_S", 0)
    assert desk.find(token) is None
