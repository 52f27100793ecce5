"""Keep requests to the proxy on this machine, and all others on their usual way."""

from urllib.request import getproxies

from deepwarm.agents.recipes import Environment

LOOPBACK = ("127.0.0.1", "localhost")


def proxy_variables(user: Environment, uses_system_proxy: bool) -> dict[str, str]:
    """Return the variables that exempt loopback from the user's HTTP proxy.

    On macOS and Windows, Python ignores the system's proxy once any `_proxy` variable is set, even
    `NO_PROXY`. So an agent that needs the exemption is given that proxy in variables too.
    """
    system: dict[str, str] = {}
    if not any(name.lower().endswith("_proxy") and value for name, value in user.items()):
        system = {
            f"{kind}_proxy": url for kind, url in getproxies().items() if kind in ("http", "https")
        }
    if system and not uses_system_proxy:
        return {}
    listed = f"{user.get('NO_PROXY', '')},{user.get('no_proxy', '')}".split(",")
    hosts = dict.fromkeys(filter(None, map(str.strip, [*listed, *LOOPBACK])))
    # Many clients take `*` for a wildcard only if it stands alone.
    variables = system | {"no_proxy": "*" if "*" in hosts else ",".join(hosts)}
    return variables | {name.upper(): value for name, value in variables.items()}
