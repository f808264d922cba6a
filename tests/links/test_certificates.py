import ssl
from datetime import timedelta

import pytest
from cryptography import x509

from platevision.core.errors import InputError
from platevision.edge.links import certificates
from platevision.edge.links.certificates import CertificateFolder, make_certificate, read_certificate, thumbprint


def test_make_trust_list_and_distrust(platevision, tmp_path):
    def run(*args, **options):
        return platevision("certificates", *args, cwd=tmp_path, **options)

    folder = CertificateFolder(tmp_path / "pki")
    run("make", "pki", "--host", "10.20.0.5", "--host", "edge-1.mill")
    server, _ = folder.load_server()
    names = server.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert {"10.20.0.5", "edge-1.mill"} <= {str(name.value) for name in names}
    assert folder.server_key.stat().st_mode & 0o777 == 0o600
    assert "--replace" in run("make", "pki", exit_code=2).stderr
    assert folder.load_server()[0] == server

    run("client", "plc.der")
    plc = read_certificate(tmp_path / "plc.der")
    (tmp_path / "plc.pem").write_text(ssl.DER_cert_to_PEM_cert((tmp_path / "plc.der").read_bytes()), newline="\r\n")
    run("trust", "pki", "plc.pem", "--role", "level2")
    assert folder.find(plc)[0] == "level2"
    run("trust", "pki", "plc.der", "--role", "viewer")
    assert (folder.find(plc)[0], folder.clients("level2")) == ("viewer", [])
    [listed] = [line for line in run("list", "pki").stdout.splitlines() if thumbprint(plc) in line]
    assert listed.split()[0] == "viewer"
    run("distrust", "pki", "plc.der")
    assert folder.find(plc) is None

    make_certificate(tmp_path / "old.der", "old", [], timedelta(hours=-1))
    assert "old.der: expired on" in run("trust", "pki", "old.der", "--role", "viewer", exit_code=2).stderr
    assert "is not a certificate" in run("trust", "pki", "plc.key.pem", "--role", "viewer", exit_code=2).stderr
    assert "holds no server.der" in run("trust", "typo", "plc.der", "--role", "viewer", exit_code=2).stderr


def test_rejected_certificates_do_not_pile_up(tmp_path, monkeypatch):
    monkeypatch.setattr(certificates, "MAX_REJECTED", 2)
    folder = CertificateFolder(tmp_path)
    for count in range(4):
        newest = folder.keep_rejected(make_certificate(tmp_path / "a.der", f"n{count}", [], timedelta(days=1)))
    assert len(folder.clients("rejected")) == 2
    assert newest.exists()


def test_a_damaged_certificate_is_refused_by_name(tmp_path):
    make_certificate(path := tmp_path / "plc.der", "plc", [], timedelta(days=1))
    whole = path.read_bytes()
    for sound, damaged in [
        ("a003020102", "a003020109"),  # the version
        ("0603551d13", "0603551d11"),  # one extension's name becomes another's
        ("0382010f0030", "0382010f0031"),  # the public key
    ]:
        path.write_bytes(whole.replace(bytes.fromhex(sound), bytes.fromhex(damaged), 1))
        with pytest.raises(InputError, match=r"plc\.der: "):
            certificates.read_usable_certificate(path)
