"""A task's client, with a real proxy behind it, and the simulator or a scripted upstream."""

from contextlib import contextmanager

from deepwarm.server import hosting
from deepwarm.simulator.app import simulator_app
from deepwarm.tasks.proxy_client import Client
from tests.harness import PEAK
from tests.sockets import USAGE, proxy, upstream

KEY = "sk-0123456789abcdef0123"


@contextmanager
def client_of(url, key=KEY, token=None, **settings):
    with proxy(url, **settings) as http, Client(str(http.base_url), key, token) as client:
        yield client


@contextmanager
def simulated(simulator, **options):
    app = simulator_app(simulator, lambda: PEAK)
    with hosting.in_background(app) as url, client_of(url, **options) as client:
        yield client


@contextmanager
def answering(*answers, **options):
    """Each answer is a body, or a body and a status. The last one is repeated."""

    def handle(visit):
        answer = answers[min(len(visits), len(answers)) - 1]
        visit.answer(*answer if isinstance(answer, tuple) else (answer,))

    with upstream(handle) as (url, visits), client_of(url, **options) as client:
        yield client, visits


def reply(text, finish_reason="stop", **fields):
    message = {"role": "assistant", "content": text, **fields}
    return {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": USAGE}


def error(status, message="Try later."):
    return {"error": {"message": message}}, status
