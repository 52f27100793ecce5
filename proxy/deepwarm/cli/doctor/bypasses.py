"""Find out whether an agent that is started here, with no flags, would bypass the proxy.

A value may be or hold a key, so nothing of it is shown but an address's host and port.
"""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

from msgspec.structs import replace

from deepwarm.agents.places import Found, found_at
from deepwarm.agents.recipes import Agent, Environment, Place
from deepwarm.agents.system_proxy import LOOPBACK
from deepwarm.cli.doctor.checking import Doubt
from deepwarm.settings import SetupError

_PLACEHOLDER = re.compile(r"\$|\{(env|file):")
_SAME_PATHS = ("", "/v1", "/beta")
_TO_BE_SURE = "send a request, and look for it in `deepwarm stats`"


def check_route(
    agent: Agent, env: Environment, url: str, is_serving: bool, upstream_hosts: set[str]
) -> str:
    """Raise `SetupError` if the agent would not reach the proxy at `url`, and `Doubt` if unsure."""
    loopback = {f"{name}:{urlsplit(url).port}" for name in LOOPBACK}
    ours = loopback if _host(url) in loopback else {_host(url)}
    connect = f"`deepwarm connect {agent.name}` prints the setting"
    try:
        addresses = _addresses(agent, env, ours | upstream_hosts)
        detours = [*_detours(agent, env, ours)]
    except SetupError as error:
        raise Doubt(f"unknown, since deepwarm {error}") from None
    for value, where in addresses:
        if _PLACEHOLDER.search(value):
            raise Doubt(f"unknown, since the agent fills in {where}; {_TO_BE_SURE}")
        if not (value.startswith("http://") and _host(value) in ours):
            host = _host(value)
            what = f"names {value.partition(':')[0]}://{host}" if host else "is no plain address"
            raise SetupError(
                f"{where} {what}, so {agent.title} bypasses the proxy at {url}. "
                f"Change it there; {connect}"
            )
        if (right := _right_paths(agent)) and urlsplit(value).path.rstrip("/") not in right:
            raise SetupError(
                f"{where} has a path that {agent.title} can't use. Make it {url}{right[0]}"
            )
    if addresses and not is_serving:
        raise SetupError(
            f"{addresses[0].where} names {url}, but deepwarm isn't serving there. "
            "Start it with `deepwarm service install` or `deepwarm serve`"
        )
    if not agent.address:
        raise Doubt(f"unknown, since deepwarm doesn't read its settings; {_TO_BE_SURE}")
    if not addresses:
        run = f", or use `deepwarm run -- {agent.name}`" if agent.launch else ""
        raise SetupError(f"nothing points {agent.title} at the proxy at {url}; {connect}{run}")
    if detours:
        raise Doubt(f"{addresses[0].where} names the proxy, but {'; and '.join(detours)}")
    if agent.unread:
        raise Doubt(f"{addresses[0].where} names the proxy, but {agent.unread}; {_TO_BE_SURE}")
    return f"{addresses[0].where} sends its DeepSeek requests to the proxy"


def _right_paths(agent: Agent) -> list[str]:
    """The path in the agent's setting, and any that lead to the same routes."""
    paths: list[str] = re.findall(r"\{url\}([/\w]*)", agent.setting)
    return paths + list(_SAME_PATHS) if set(paths) & set(_SAME_PATHS) else paths


def _addresses(agent: Agent, env: Environment, hosts: set[str]) -> list[Found]:
    """Return the addresses in the first place that has any."""
    in_shell = re.findall(r"(?m)^export (\w+)=\W?\{url\}", agent.setting)
    for place in agent.address or map(Place, in_shell):
        for found in found_at(place, env):
            # In a list of providers, another vendor's address is no fault.
            if ours := [one for one in found if "*" not in place.key or _host(one.value) in hosts]:
                return ours
    return []


def _detours(agent: Agent, env: Environment, ours: set[str]) -> Iterator[str]:
    for detour in agent.detours:
        for key in detour.key.split("|"):
            for value, where in next(filter(None, found_at(replace(detour, key=key), env)), []):
                if not (_host(value) in ours or re.fullmatch(detour.unless, value)):
                    yield f"{where} {detour.says}"
                    break
    for name in ("http_proxy", "HTTP_PROXY"):
        if env.get(name) and not any(map(proxy_bypass, ours)):
            yield f"{name} may take its requests, unless NO_PROXY names the proxy's host"
            break


def _host(value: str) -> str:
    """Return an address's host and port, or nothing if the value is no plain address."""
    found = re.fullmatch(r"https?://(?:[^/@]*@)?([\w.-]+|\[[\da-f:]+\])(:\d+)?([/?][^@]*)?", value)
    return f"{found[1].lower()}{found[2] or ''}" if found else ""
