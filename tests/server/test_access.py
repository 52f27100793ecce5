import pytest

from tests.sockets import CHAT, HELLO, connect, raw_post, through, upstream


@pytest.mark.parametrize(
    ("headers", "server", "status"),
    [
        ({"host": "localhost:8484"}, {}, 200),
        ({"host": "[::1]:8484"}, {}, 200),
        ({"host": "deepwarm:8484"}, {}, 200),
        ({"host": "host.docker.internal:8484"}, {}, 200),
        ({"host": "rebound.example"}, {}, 403),
        ({"host": "localhost.rebound.example"}, {}, 403),
        ({"host": "box.example:80"}, {"allowed_hosts": ["Box.example"]}, 200),
        ({"host": "192.0.2.7:8484"}, {}, 403),
        ({"host": "192.0.2.7:8484"}, {"host": "0.0.0.0"}, 200),
        ({"origin": "https://page.example"}, {}, 403),
        ({"origin": "null"}, {}, 403),
        ({"origin": "http://localhost:3000", "host": "localhost:8484"}, {}, 403),
        ({"origin": "http://localhost:8484", "host": "localhost:8484"}, {}, 200),
        ({"origin": "https://page.example"}, {"allowed_origins": ["https://page.example/"]}, 200),
    ],
)
def test_a_foreign_host_or_origin_is_refused(headers, server, status):
    with through(server=server) as (client, visits):
        assert client.post(CHAT, json=HELLO, headers=headers).status_code == status
        assert client.get("/stats", headers=headers).status_code == status
    assert len(visits) == (status == 200)


@pytest.mark.parametrize(
    "target", ["http://{}/x", "//{}/x", "/@{}/x", "@{}/x", "/../..//{}/x", "*"]
)
def test_no_path_sends_a_request_to_another_server(target):
    with upstream() as (other, strays), through() as (client, _), connect(client) as connection:
        address = other.removeprefix("http://")
        connection.sendall(raw_post(b"{}", target.format(address), host=address))
        assert connection.recv(12) in (b"HTTP/1.1 200", b"HTTP/1.1 400")
    assert strays == []


def test_a_token_guards_the_proxys_pages_and_nothing_else():
    with through(server={"token": "s3cret"}) as (client, _):
        assert client.get("/stats").status_code == 401
        assert client.get("/stats?token=wrong-é").status_code == 401
        assert client.get("/stats?token=s3cret").status_code == 200
        assert client.get("/stats", headers={"authorization": "Bearer s3cret"}).status_code == 200
        assert client.get("/healthz").status_code == 200
        assert client.post(CHAT, json=HELLO).status_code == 200


@pytest.mark.parametrize(
    ("server", "quoted"),
    [({}, True), ({"host": "0.0.0.0"}, False), ({"host": "0.0.0.0", "token": "t"}, True)],
)
def test_beyond_loopback_prompts_are_quoted_only_behind_a_token(server, quoted):
    with through(server=server) as (client, _):
        client.post(CHAT, json=HELLO)
        assert ("Hello." in client.get("/stats?token=t").text) is quoted
