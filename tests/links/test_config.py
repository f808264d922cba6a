import pytest

from platevision.core.errors import InputError
from platevision.edge.links.config import LinksConfig
from platevision.files.yaml_files import parse_yaml


def test_by_default_only_this_machine_can_connect():
    config = LinksConfig()
    assert config.tcp.host.is_loopback and config.opcua.host.is_loopback


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tcp: {host: 0.0.0.0}", "list the allowed ones in level2_peers"),
        ("tcp: {host: '::'}", "list the allowed ones in level2_peers"),
        ("tcp: {host: 192.0.2.5, level2_peers: [0.0.0.0]}", "list each peer's own address"),
        ("tcp: {host: 192.0.2.5, level2_peers: [192.0.2.0/24]}", "not a valid IPv4 or IPv6 address"),
        ("opcua: {host: 192.0.2.5}", "name a folder in certificates"),
        ("opcua: {port: 4850}", "port 4850 is given to two links"),
        ("opcua: {prot: 4841}", "opcua.prot: is not a known key"),
        ("tcp: {json_port: off}", "tcp.json_port"),
        ("{tcp: null, opcua: null}", "every link is switched off"),
    ],
)
def test_unsafe_or_mistyped_settings_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_yaml(text, "config.yaml", LinksConfig)


def test_beyond_loopback_with_peers_and_certificates(tmp_path):
    text = "tcp: {host: 192.0.2.5, level2_peers: [192.0.2.9]}\nopcua: {host: 192.0.2.5, certificates: pki}"
    assert parse_yaml(text, "config.yaml", LinksConfig, {"folder": tmp_path}).opcua.certificates == tmp_path / "pki"
