"""python -m benchmarks.speed [--litellm PROGRAM] [PART ...]"""

import argparse
import asyncio
import os
import platform
import resource
import shutil
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import certifi
import trustme
import uvloop

from benchmarks.speed.load import Conversation, at_once, at_once_with_aiohttp, connect, once
from benchmarks.speed.servers import Server, start

Servers = dict[str, Server]
# Each has a size, a number of requests, and what else sets its conversation apart.
SIZES: dict[str, tuple[int, int, dict[str, Any]]] = {
    "4 KB": (4_000, 200, {}),
    "400 KB": (400_000, 60, {}),
    "400 KB, with a clock in a 20 KB system prompt": (400_000, 60, {"ticking": True}),
    "400 KB, in Messages": (400_000, 60, {"dialect": "messages"}),
    "400 KB, in Responses": (400_000, 60, {"dialect": "responses"}),
    "1 MB, on a path that deepwarm passes on unread": (1_000_000, 60, {}),
    "4 MB": (4_000_000, 25, {}),
    "40 MB": (40_000_000, 7, {}),
}
PAUSE_SECONDS = 6  # This is longer than any of the relays keeps an idle connection.


def row(servers: Servers, label: str, values: dict[str, float], against: str = "floor") -> None:
    cells = [f"{values[name]:,.1f}" if name in values else "" for name in servers]
    ratio = f"{values['deepwarm'] / values[against]:.2f} x {against}"
    print(f"| {label} | {' | '.join(cells)} | {ratio} |", flush=True)


def relays(servers: Servers) -> Servers:
    return {name: server for name, server in servers.items() if name != "direct"}


async def footprint(servers: Servers) -> None:
    seconds = {name: [server.start_seconds] for name, server in relays(servers).items()}
    for name in ("floor", "deepwarm") * 6:
        with start(name, servers["direct"]) as server:
            seconds[name].append(server.start_seconds)
    row(servers, "Start, ms", {name: 1000 * median(times) for name, times in seconds.items()})
    row(servers, "Idle memory, MB", {name: s.megabytes for name, s in relays(servers).items()})


async def latency(servers: Servers) -> None:
    for label, (size, rounds, traits) in SIZES.items():
        times: dict[str, list[float]] = {name: [] for name in servers}
        async with AsyncExitStack() as stack:
            clients = {
                n: await stack.enter_async_context(connect(s.port)) for n, s in servers.items()
            }
            for number in range(rounds):
                # A small conversation starts over before it has doubled; no first request counts.
                if is_new := number % (6 if size < 10_000 else rounds) == 0:
                    conversation = Conversation(size, **traits)
                request = conversation.request(growth=min(size // 200, 4000))
                if "unread" in label:
                    request = request.replace(b"/v1/chat/completions", b"/beta/completions", 1)
                for name, client in clients.items():
                    timing = await client.send(request)
                    times[name] += [] if is_new else [timing.first_token]
                    await until_idle(servers[name], size)
        added = {n: 1000 * (median(times[n]) - median(times["direct"])) for n in relays(servers)}
        row(servers, f"Added to the first byte at {label}, ms", added)


async def until_idle(server: Server, size: int) -> None:
    """Let a relay finish with one request, so that it takes no time from the next one's."""
    await asyncio.sleep(0.002 + size / 2e8)
    before = None
    while size >= 1_000_000 and before != (before := server.cpu_seconds):
        await asyncio.sleep(0.03)


async def tls(servers: Servers) -> None:
    """Each turn follows a pause. The authorities are the system's and one more, in a file."""
    with ExitStack() as stack:
        folder, authority = Path(stack.enter_context(TemporaryDirectory())), trustme.CA()
        certificate, bundle = folder / "server.pem", folder / "authorities.pem"
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
        bundle.write_bytes(Path(certifi.where()).read_bytes() + authority.cert_pem.bytes())
        upstream = stack.enter_context(start("direct", CERTIFICATE=str(certificate)))
        ports = {
            name: stack.enter_context(start(name, upstream, AUTHORITIES=str(bundle))).port
            for name in ("floor", "deepwarm")
        }
        conversation, times = Conversation(40_000), {name: list[float]() for name in ports}
        for _ in range(8):
            request = conversation.request()
            for name, port in ports.items():
                times[name].append((await once(port, request)).first_token)
            await asyncio.sleep(PAUSE_SECONDS)
    firsts = {name: 1000 * median(taken[1:]) for name, taken in times.items()}
    row(servers, f"First byte at 40 KB over TLS, after a pause of {PAUSE_SECONDS} s, ms", firsts)


async def chunks(servers: Servers) -> None:
    streams, each, cost = 4, 2500, {}
    for name, server in relays(servers).items():
        requests = [Conversation(1000).request(each, pause_ms=2) for _ in range(streams)]
        before = server.cpu_seconds
        await asyncio.gather(*(once(server.port, request) for request in requests))
        cost[name] = 1e6 * (server.cpu_seconds - before) / (streams * each)
    row(servers, "CPU for each chunk, µs", cost)


async def burst(servers: Servers) -> None:
    def streams(number: int) -> list[bytes]:
        return [Conversation(1000).request(20, pause_ms=50) for _ in range(number)]

    for client, open_all in (("bare sockets", at_once), ("aiohttp", at_once_with_aiohttp)):
        medians: dict[str, list[float]] = {name: [] for name in servers}
        for name in [*servers] * 7:
            medians[name].append(1000 * median(await open_all(servers[name].port, streams(200))))
        firsts = {name: median(found) for name, found in medians.items()}
        row(servers, f"200 streams at once from {client}, first token, ms", firsts, "direct")
    both = ("direct", "deepwarm")
    # Each lasts ten seconds, so that all are open together.
    limit = [Conversation(1000).request(10, pause_ms=1000) for _ in range(2500)]
    opened = {name: await at_once(servers[name].port, limit) for name in both}
    row(
        servers, "Of 2,500 open streams, finished", {n: len(t) for n, t in opened.items()}, "direct"
    )
    firsts = {name: 1000 * median(times) for name, times in opened.items()}
    row(servers, "2,500 streams at once, first token, ms", firsts, "direct")


async def stall(servers: Servers) -> None:
    neighbours = {
        "8 MB": (8_000_000,),
        "5 MB of tiny turns": (5_000_000, 270),
        "40 MB": (40_000_000,),
    }
    for label, shape in neighbours.items():
        gaps = {name: list[float]() for name in relays(servers)}
        for huge in (Conversation(*shape).request() for _ in range(3)):
            for name, server in relays(servers).items():
                steady = Conversation(1000).request(300, pause_ms=10)
                streaming = asyncio.create_task(once(server.port, steady))
                await asyncio.sleep(0.2)
                await once(server.port, huge)
                gaps[name].append(1000 * (await streaming).longest_gap)
                await until_idle(server, len(huge))
        medians = {name: median(found) for name, found in gaps.items()}
        row(servers, f"A stream's longest pause beside {label}, ms", medians)


async def crowd(servers: Servers) -> None:
    """deepwarm alone, with a bound of 64 MB, against itself with 10 conversations."""
    print(
        "\n| Conversations so far | Memory, MB | First byte of a turn, against 10 |\n|--:|--:|--:|"
    )
    bound = {"DEEPWARM_MEMORY__MAX_MB": "64"}
    with (
        start("deepwarm", servers["direct"], **bound) as few,
        start("deepwarm", servers["direct"], **bound) as many,
    ):
        async with connect(few.port) as quiet, connect(many.port) as busy:
            opened = 0
            for target in (2500, 5000, 7500, 10_000):
                for _ in range(target - opened - 10):
                    await busy.send(Conversation(20_000).request())
                opened, times = target, ([], [])
                for conversation in [Conversation(20_000) for _ in range(10)]:
                    for _ in range(10):
                        request = conversation.request()
                        for client, taken in zip((quiet, busy), times, strict=True):
                            taken.append((await client.send(request)).first_token)
                ratio = median(times[1]) / median(times[0])
                print(f"| {target:,} | {many.megabytes:.0f} | {ratio:.2f} x |", flush=True)


PARTS = {part.__name__: part for part in (footprint, latency, tls, chunks, burst, stall, crowd)}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(PARTS)}")
    parser.add_argument("--litellm", default=shutil.which("litellm"), help="its proxy's program")
    parser.add_argument("--state", action="store_true", help="give deepwarm a state file")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        state = {"DEEPWARM_STATE__FILE": f"{folder}/state.db"} if options.state else {}
        servers = {"direct": (upstream := stack.enter_context(start("direct")))}
        for name in ("floor", "on aiohttp"):
            servers[name] = stack.enter_context(start(name, upstream))
        servers["deepwarm"] = stack.enter_context(start("deepwarm", upstream, **state))
        if options.litellm:
            servers["LiteLLM"] = stack.enter_context(start("LiteLLM", upstream, options.litellm))
        print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
        print(f"| | {' | '.join(servers)} | deepwarm's ratio |\n|---|{'--:|' * (len(servers) + 1)}")
        for name in options.parts or PARTS:
            uvloop.run(PARTS[name](servers))


main()
