"""Whom `callward serve` lets in, and how much of them it takes."""

import datetime
import json
import secrets
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import jwt
import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from e2e.test_serve import both_eras, client_of, token
from e2e.web import Client, Handler, Listening, events, text_of
from support.waiting import eventually
from tasks.shell import CALLWARD

KEYS = {"ada": secrets.token_hex(16), "bob": secrets.token_hex(16)}


def connect(gateway):
    return socket.create_connection(("127.0.0.1", urlsplit(gateway.url).port), timeout=10)


def test_another_address_needs_authentication(tmp_path):
    (config := tmp_path / "config.json").write_text('{"state": "memory"}')
    command = [CALLWARD, "serve", "--config", config, "--listen", "0.0.0.0:0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=20)
    assert done.returncode == 2 and "serve.apiKeys" in done.stderr


def test_hosts_and_origins(serve):
    gateway = serve(serve={"allowedHosts": ["mcp.test"], "allowedOrigins": ["https://chat.test"]})
    client = client_of(gateway)
    for headers, status in [
        ({"host": "localhost:1"}, 200),
        ({"host": "MCP.test"}, 200),
        ({"origin": gateway.url}, 200),
        ({"host": "other.test"}, 403),
        ({"host": "localhost.other.test", "origin": "http://localhost.other.test"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
    ]:
        response = client.call(headers=headers)
        assert response.status_code == status, headers
        assert "access-control-allow-origin" not in response.headers
    asking = {"origin": "https://chat.test", "access-control-request-headers": "mcp-name"}
    allowed = client.http.options(client.url, headers=asking).headers
    assert allowed["access-control-allow-origin"] == "https://chat.test"
    assert allowed["access-control-allow-headers"] == "mcp-name"


def test_a_key_names_the_principal_of_policy_limits_and_audit(serve):
    policy = {"rules": [{"match": "mirrored", "principal": "bob", "action": "deny"}]}
    gateway = serve(serve={"apiKeys": KEYS}, policy=policy, rateLimit={"perMinute": 1})
    for key in None, "x" * 32:
        for name in "notes", "unknown":
            refused = Client(gateway.endpoint(name), key).call()
            assert refused.status_code == 401 and "Bearer" in refused.headers["www-authenticate"]
    ada, bob = (Client(gateway.endpoint("notes"), key) for key in KEYS.values())

    def is_refused(client, tool):
        return client.call(tool).json()["result"].get("isError", False)

    assert [is_refused(client, "mirrored") for client in (bob, ada)] == [True, False]
    assert [is_refused(client, "echo") for client in (ada, ada, bob)] == [False, True, False]
    log = (gateway.state / "audit.jsonl").read_text()
    calls = [record for record in map(json.loads, log.splitlines()) if record["event"] == "call"]
    assert [record["principal"] for record in calls] == ["ada", "ada", "bob"]
    assert not any(key in log + gateway.log() for key in KEYS.values())


def test_no_principal_reaches_anothers_session_or_placeholders(serve):
    gateway = serve(serve={"apiKeys": KEYS}, flow={"credentialsOut": False})
    ada, bob = (Client(gateway.endpoint("notes"), key) for key in KEYS.values())
    placeholders = [text_of(client.call(text=token()).json()) for client in (ada, ada, bob)]
    assert placeholders[0] == placeholders[1] != placeholders[2]

    ada.shake_hands()
    bob.shake_hands()
    bob.http.headers["mcp-session-id"] = ada.session
    tries = bob.call(), bob.listen(), bob.http.delete(bob.url)
    assert [response.status_code for response in tries] == [404] * 3
    assert ada.call().status_code == 200


OTHER_RSA = ["RS384", "RS512", "PS256", "PS384", "PS512"]


class Issuer(Listening):
    def __init__(self):
        self.keys = {"r": rsa.generate_private_key(65537, 2048)}
        self.keys["e"] = ec.generate_private_key(ec.SECP256R1())
        self.keys["e384"] = ec.generate_private_key(ec.SECP384R1())
        self.keys["ed"] = ed25519.Ed25519PrivateKey.generate()
        self.asked = 0
        super().__init__(Metadata)

    def sign(self, audience, kid="r", key=None, algorithm=None, **claims):
        usual = {"iss": self.origin, "aud": audience, "sub": "ada", "scope": "read mcp"}
        claims = usual | {"exp": int(time.time()) + 600} | claims
        claims = {name: value for name, value in claims.items() if value is not None}
        algorithm = algorithm or ("ES256" if kid == "e" else "RS256")
        key = None if algorithm == "none" else key or self.keys[kid]
        return jwt.encode(claims, key, algorithm, {"kid": kid})


class Metadata(Handler):
    def do_GET(self):
        origin = self.server.origin
        if self.path == "/.well-known/oauth-authorization-server":
            return self.reply(200, {"issuer": origin, "jwks_uri": f"{origin}/keys"})
        if self.path != "/keys":
            return self.reply(404)
        self.server.asked += 1
        forms = {"r": "RS256", "e": "ES256", "e384": "ES384", "ed": "EdDSA"}
        public = [
            jwt.get_algorithm_by_name(forms[id]).to_jwk(key.public_key(), True) | {"kid": id}
            for id, key in self.server.keys.items()
        ]
        # As some issuers write a modulus: with a sign byte.
        modulus = b"\0" + jwt.utils.base64url_decode(public[0]["n"])
        public.append(
            public[0] | {"kid": "signed", "n": jwt.utils.base64url_encode(modulus).decode()}
        )
        return self.reply(200, {"keys": [{"kty": "unheard-of"}, *public]})


def test_tokens_are_verified_against_their_issuer(serve):
    with Issuer() as issuer:
        config = {"apiKeys": {"ci": KEYS["bob"]}}
        gateway = serve(serve=config | {"jwt": {"issuer": issuer.origin, "scopes": ["mcp"]}})
        url = gateway.endpoint("notes")
        anonymous = Client(url)
        challenge = anonymous.call().headers["www-authenticate"]
        metadata = anonymous.http.get(challenge.split('resource_metadata="')[1].split('"')[0])
        assert metadata.json()["resource"] == url
        assert metadata.json()["authorization_servers"] == [issuer.origin]

        stranger, now = rsa.generate_private_key(65537, 2048), int(time.time())
        for why, signed, status in [
            ("RSA", issuer.sign(url), 200),
            *[(name, issuer.sign(url, algorithm=name), 200) for name in OTHER_RSA],
            ("a modulus with a sign byte", issuer.sign(url, "signed", issuer.keys["r"]), 200),
            ("ES384", issuer.sign(url, "e384", algorithm="ES384"), 200),
            ("EdDSA", issuer.sign(url, "ed", algorithm="EdDSA"), 200),
            ("a key of another kind", issuer.sign(url, "r", issuer.keys["e"], "ES256"), 401),
            ("a curve, for the whole gateway", issuer.sign(["other", gateway.url], "e"), 200),
            ("another service", issuer.sign(gateway.endpoint("other")), 401),
            ("no audience", issuer.sign(None), 401),
            ("another issuer", issuer.sign(url, iss="https://other.test"), 401),
            ("expired", issuer.sign(url, exp=now - 120), 401),
            ("never expiring", issuer.sign(url, exp=None), 401),
            ("not yet valid", issuer.sign(url, nbf=now + 300), 401),
            ("another's signature", issuer.sign(url, key=stranger), 401),
            ("an unknown key", issuer.sign(url, "new", stranger), 401),
            ("a shared secret", issuer.sign(url, key="x" * 32, algorithm="HS256"), 401),
            ("no signature", issuer.sign(url, algorithm="none"), 401),
            ("a key holder's name", issuer.sign(url, sub="ci"), 401),
            ("too little scope", issuer.sign(url, scope="read"), 403),
        ]:
            assert [Client(url, signed).call().status_code for _ in range(2)] == [status] * 2, why
        assert issuer.asked <= 3
    assert '"principal":"ada"' in (gateway.state / "audit.jsonl").read_text()


def write_certificate(folder):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    names = x509.SubjectAlternativeName([x509.DNSName("localhost")])
    certificate = builder.add_extension(names, False).sign(key, hashes.SHA256())
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (folder / "fullchain.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))


def test_tls(serve, tmp_path):
    write_certificate(tmp_path)
    gateway = serve(serve={"tls": {"certificate": "fullchain.pem", "key": "key.pem"}})
    trust = ssl.create_default_context(cafile=tmp_path / "fullchain.pem")
    url = gateway.endpoint("notes").replace("https://127.0.0.1", "https://localhost")
    assert text_of(Client(url, verify=trust).call(text="private").json()) == "private"
    for name in "key.pem", "fullchain.pem":
        refused = Client(url, verify=trust).call(path=str(tmp_path / name))
        assert "own-state" in text_of(refused.json())


HEAD = b"POST /notes/mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (HEAD + b"content-length: 5000\r\n\r\n", b"413"),
        (HEAD + b"transfer-encoding: chunked\r\n\r\n1400\r\n" + b" " * 0x1400 + b"\r\n", b"413"),
        (HEAD + b"content-length: 100\r\n\r\n{", b"408"),
        (HEAD, b""),
    ],
    ids=["announced", "chunked", "slow body", "slow head"],
)
def test_large_and_slow_requests(serve, sent, status):
    gateway = serve(serve={"clientTimeoutMs": 1500}, limits={"maxMessageBytes": 4096})
    with connect(gateway) as connection:
        connection.sendall(sent)
        assert connection.recv(1000)[9:12] == status


def test_the_cap_on_connections(serve):
    gateway = serve(serve={"maxConnections": 2})
    listening = [client_of(gateway, has_session=True).listen() for _ in range(2)]
    assert client_of(gateway).call().status_code == 503
    listening[0].close()
    eventually(lambda: client_of(gateway).call().status_code == 200, gateway.log)


@pytest.mark.parametrize("sent", [b"", HEAD, b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n"])
def test_connections_without_a_key_give_way(serve, upstream, sent):
    gateway = serve(serve={"apiKeys": KEYS, "maxConnections": 4})
    ada, bob = (Client(gateway.endpoint("notes"), key) for key in KEYS.values())
    waiting = ada.begin("wait", text="finished")
    with ExitStack() as stack:
        idle = [stack.enter_context(connect(gateway))]
        for _ in range(8):
            idle.append(stack.enter_context(connect(gateway)))
            idle[-1].sendall(sent)
        assert bob.call().status_code == 200
        assert idle[0].recv(1) == b""
    upstream.go_on.set()
    assert b"finished" in waiting.read()


def test_one_principals_idle_connections_give_way(serve):
    gateway = serve(serve={"apiKeys": KEYS, "maxConnections": 4})
    idle = [Client(gateway.endpoint("notes"), KEYS["ada"]) for _ in range(4)]
    assert [client.call().status_code for client in idle] == [200] * 4
    assert Client(gateway.endpoint("notes"), KEYS["bob"]).call().status_code == 200


def test_a_listening_stream_ends_with_its_token(serve, upstream):
    with Issuer() as issuer:
        gateway = serve(serve={"jwt": {"issuer": issuer.origin}})
        client = Client(gateway.endpoint("notes"), issuer.sign(gateway.url))
        client.shake_hands()
        renewed = client.http.headers["authorization"]
        # Clocks may differ by 30 seconds, so this one is good for about three more.
        ending = issuer.sign(gateway.url, exp=int(time.time()) - 27)
        client.http.headers["authorization"] = f"Bearer {ending}"
        listening = client.listen()
        assert listening.status_code == 200 and list(events(listening)) == []
        assert client.listen().status_code == 401

        *_, unasked = upstream.unasked.values()
        unasked.put({"method": "notifications/tools/list_changed"})
        client.http.headers["authorization"] = renewed
        assert next(events(client.listen()))[1]["method"].endswith("list_changed")


def test_an_idle_session_makes_room_and_a_busy_one_does_not(serve):
    gateway = serve(serve={"maxSessions": 1})
    first = client_of(gateway, has_session=True)
    listening = first.listen()
    assert client_of(gateway).shake_hands().status_code == 503
    listening.close()
    eventually(lambda: client_of(gateway).shake_hands().status_code == 200, gateway.log)
    assert first.call().status_code == 404


def test_an_idle_session_ends(serve, upstream):
    client = client_of(serve(serve={"sessionIdleMs": 1000}), has_session=True)
    client.call()
    own = upstream.calls()[0][0]["mcp-session-id"]
    eventually(lambda: own in upstream.ended_sessions, lambda: upstream.ended_sessions)
    assert client.call().status_code == 404


@both_eras
def test_a_client_that_stops_reading_slows_its_server_and_nobody_else(serve, upstream, has_session):
    gateway = serve(serve={"clientTimeoutMs": 60_000})
    stalled = client_of(gateway, has_session).begin("flood")

    def has_stopped():
        before = upstream.flooded
        time.sleep(1)
        return before == upstream.flooded

    eventually(has_stopped, lambda: upstream.flooded, seconds=50)
    assert psutil.Process(gateway.process.pid).memory_info().rss < 150 << 20
    assert text_of(client_of(gateway).call(text="served").json()) == "served"
    stalled.close()


def test_a_client_that_stops_reading_is_let_go(serve, upstream):
    stalled = client_of(serve(serve={"clientTimeoutMs": 1500})).begin("flood")
    assert upstream.hung_up.wait(60)
    stalled.close()
