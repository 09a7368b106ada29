"""The node's client and `doctor`, against a real Redis on loopback that requires TLS and a password."""

import contextlib
import datetime
import ipaddress
import os
import shutil
import subprocess
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import redis
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kombu.exceptions import OperationalError

from tests.system.clusters import make, running
from triplemint.admin.doctor.broker_check import check_broker
from triplemint.common.errors import InvalidInput
from triplemint.local_cluster import free_ports
from triplemint.workers.broker import Broker, create_celery, top_up_tasks

PASSWORD = "hunter/2#swordfish?x@y;z:1"


def write_certificate(path):
    """Self-signed, and valid for 127.0.0.1 alone. The file holds the key too."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=redis"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate, pem = builder.add_extension(names, False).sign(key, hashes.SHA256()), serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not shutil.which("redis-server") and not os.environ.get("CI"):
        pytest.skip("redis-server is not installed")
    path, (port, tls_port) = tmp_path_factory.mktemp("redis"), free_ports(2)
    pem = write_certificate(path / "redis.pem")
    options = {"bind": "127.0.0.1", "port": port, "save": "", "dir": path, "requirepass": PASSWORD}
    options |= {"tls-port": tls_port, "tls-cert-file": pem, "tls-key-file": pem, "tls-auth-clients": "no"}
    words = [str(word) for name, value in options.items() for word in (f"--{name}", value)]
    with subprocess.Popen(["redis-server", *words], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("Ready to accept" in line for line in process.stdout)
            with redis.Redis("127.0.0.1", port, password=PASSWORD) as client:
                yield SimpleNamespace(port=port, tls_port=tls_port, pem=pem, client=client)
        finally:
            process.kill()


def send_task(folder):
    """Queue a task as the node does, and return the name of the queue."""
    with create_celery(Broker.of(folder)) as app:
        top_up_tasks(app, 1)
        return app.conf.task_default_queue


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("redis://:{password}@127.0.0.1:{port}/0", None),
        ("redis://default:{encoded}@127.0.0.1:{port}", None),
        ("rediss://:{password}@127.0.0.1:{tls_port}/0?ssl_ca_certs={pem}", None),
        ("rediss://:{encoded}@127.0.0.1:{tls_port}/0?ssl_ca_certs={pem}&ssl_cert_reqs=CERT_REQUIRED", None),
        ("rediss://:{encoded}@127.0.0.1:{tls_port}/0", "not trusted"),
        ("rediss://:{encoded}@127.0.0.1:{tls_port}/0?ssl_ca_certs={other}", "not trusted"),
        ("rediss://:{encoded}@localhost:{tls_port}/0?ssl_ca_certs={pem}", "mismatch"),
        ("redis://:{password}!@127.0.0.1:{port}/0", "refuses the password"),
        ("redis://:{password}@127.0.0.1:{port}/99", "refuses the node's commands"),
    ],
)
def test_the_node_and_doctor_agree_and_only_a_trusted_redis_gets_a_task(server, folders, tmp_path, url, complaint):
    other = write_certificate(tmp_path / "other.pem")
    url = url.format(**vars(server), password=PASSWORD, encoded=quote(PASSWORD, safe=""), other=other)
    folder = folders[1].reconfigure(broker=url)
    server.client.flushall()
    with pytest.raises((OperationalError, redis.RedisError)) if complaint else contextlib.nullcontext() as refusal:
        send_task(folder)
    (finding,) = check_broker(folder)

    assert [server.client.llen(queue) for queue in server.client.keys("triplemint-*")] == ([] if complaint else [1])
    assert finding.state == ("failed" if complaint else "ok")
    assert (complaint or "answers") in finding.detail
    assert "hunter" not in f"{finding} {refusal and refusal.value}"


@pytest.mark.parametrize(
    "url",
    [
        "rediss://:hunter2@127.0.0.1/0?ssl_cert_reqs=none",
        "rediss://:hunter2@127.0.0.1/0?ssl_check_hostname=false",
        "rediss://:hunter2@127.0.0.1/0?ssl_ca_certs=redis.pem",
        "rediss://127.0.0.1/0?hunter2=1",
        "redis://127.0.0.1/0?password=hunter2",
        "redis://:hunter2/0",
        "redis://:hunter2@127.0.0.1:65536/0",
    ],
)
def test_a_url_that_is_wrong_or_turns_a_check_off_is_refused_without_being_quoted(folders, url):
    folder = folders[1].reconfigure(broker=url)
    with pytest.raises(InvalidInput) as refusal:
        Broker.of(folder)
    (finding,) = check_broker(folder)
    assert (finding.state, finding.detail) == ("failed", refusal.value.detail)
    assert "hunter" not in str(refusal.value)


@pytest.mark.parametrize("variable", ["CELERY_BROKER_URL", "CELERY_BROKER_WRITE_URL"])
def test_celery_s_own_variables_do_not_override_the_setting(server, folders, monkeypatch, variable):
    url = f"redis://:{quote(PASSWORD, safe='')}@127.0.0.1:{server.port}"
    monkeypatch.setenv(variable, f"{url}/1")
    assert server.client.llen(send_task(folders[1].reconfigure(broker=f"{url}/0"))) == 1


@pytest.mark.soak
def test_stock_is_made_through_tls_and_no_log_shows_the_password(server, tmp_path, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_READ_URL", f"redis://127.0.0.1:{server.port}/1")
    url = f"rediss://:{PASSWORD}@127.0.0.1:{server.tls_port}/0?ssl_ca_certs={server.pem}"
    with running(tmp_path / "cluster", 2, broker=url) as cluster:
        make(cluster, 6, kind="random")
    logs = "".join(log.read_text() for log in tmp_path.glob("cluster/*/logs/*"))
    assert "worker is ready" in logs
    assert "hunter" not in logs and "swordfish" not in logs
