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


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
@pytest.mark.parametrize("chosen", [None, "s3cret"])
def test_prompts_are_quoted_only_to_the_token(host, chosen):
    with through(server={"host": host, "token": chosen}) as (client, _):
        client.post(CHAT, json=HELLO)
        token = chosen or client.app.access.made_token
        offers = ("", "token=", "token=wrong", f"token={token[:-1]}", f"token={token}")
        pages = [client.get(f"/stats?{offer}", auth=None) for offer in offers]
    assert ["Hello." in page.text for page in pages] == [False] * 4 + [True]
    assert [page.status_code for page in pages] == [401 if chosen else 200] * 4 + [200]


@pytest.mark.parametrize("chosen", [None, "s3cret"])
def test_the_token_does_not_follow_a_mistyped_path_upstream(chosen):
    with through(server={"token": chosen}) as (client, visits):
        token = chosen or client.app.access.made_token
        assert client.get(f"/stat?token={token}").status_code == 404
        assert client.get("/stats/", headers={"authorization": f"Bearer {token}"}).is_client_error
        assert visits == []
        assert client.get("/models?token=another").status_code == 200


def test_an_api_key_that_is_also_the_token_passes():
    with through(server={"token": "sk-both"}) as (client, _):
        assert client.post(CHAT, json=HELLO, headers={"authorization": "Bearer sk-both"}).is_success
