"""Give an agent the provider's key, and none that is meant for anyone else."""

from secrets import token_hex
from urllib.parse import urlsplit

from deepwarm.agents.places import saved_variables
from deepwarm.agents.recipes import Environment, Launch
from deepwarm.agents.system_proxy import LOOPBACK
from deepwarm.providers.provider import DEEPSEEK, Provider
from deepwarm.settings import Settings, SetupError

# Agents read the key of the models that the proxy serves from this variable, whatever the host.
KEY_VARIABLE = DEEPSEEK.key_variable
_STAND_IN, _UNSET = f"deepwarm-{token_hex(16)}", "-is-not-set"


def with_keys(title: str, recipe: Launch, user: Environment, settings: Settings) -> dict[str, str]:
    """Return the user's environment, without another vendor's key that would reach the host."""
    provider = Provider.of(settings)
    name, host, hosts = provider.key_variable, provider.title, hosts_of(provider, settings)
    env, key = dict(user), user.get(name) or _saved_key(recipe, user, hosts)
    # An unset variable would let a program fall back on a login that it has stored.
    no_key = (name or "a-key") + _UNSET
    needs_no_key, has_a_key = provider.self_hosted or not name, bool(key)
    for vendor in recipe.vendors:
        in_use = [one for one in vendor.all_keys if user.get(one)]
        if in_use and host_of(user.get(vendor.url, "")) in hosts:
            # The user has already pointed this vendor's variables at the host, so they stay.
            has_a_key = True
            env |= {one: user[in_use[0]] for one in vendor.keys if one not in in_use}
            continue
        if in_use and not (key or needs_no_key):
            raise SetupError(
                f"{in_use[0]} may be another vendor's key, and would be sent to {host}: set {name}"
            )
        for one in in_use:
            del env[one]
        env |= dict.fromkeys(vendor.keys, key or no_key)
    is_elsewhere = provider.name != DEEPSEEK.name
    if (recipe.needs_key or is_elsewhere) and not (has_a_key or needs_no_key):
        raise SetupError(f"set {name}: {title}'s own login must not be sent to {host}")
    if not is_elsewhere or name == KEY_VARIABLE:
        return env
    # A program that the agent starts may send this variable to DeepSeek. So it holds a stand-in,
    # which only this run's proxy swaps for the host's key.
    return env | {KEY_VARIABLE: _STAND_IN if has_a_key else no_key}


def _saved_key(recipe: Launch, user: Environment, hosts: set[str]) -> str:
    """Return a key that the agent's own files keep for one of these hosts."""
    key = ""
    for vendor in recipe.vendors:
        url = ""
        # A key belongs to the address in its own file, or else in an earlier one.
        for saved in saved_variables(recipe.env_files, user):
            if host_of(url := saved.get(vendor.url, url)) in hosts:
                key = next(filter(None, map(saved.get, vendor.all_keys)), key)
    return key


def keys_given(recipe: Launch, env: Environment, provider: Provider) -> dict[bytes, bytes]:
    """Map each key that `with_keys` gave the agent to the key that the proxy sends in its place.

    If the agent sends any other key, it has that from a stored login, and the proxy refuses it.
    """
    vendors = (name for vendor in recipe.vendors for name in vendor.all_keys)
    found = (env.get(name, "").strip() for name in (provider.key_variable, *vendors))
    keys = [key.encode(errors="replace") for key in found if key and not key.endswith(_UNSET)]
    return {key: key for key in keys} | ({_STAND_IN.encode(): keys[0]} if keys else {})


def host_of(url: str) -> str:
    """Return an address's host and port, or nothing if it is malformed."""
    try:
        return urlsplit(url).netloc.lower()
    except ValueError:
        return ""


def hosts_of(provider: Provider, settings: Settings) -> set[str]:
    """Return the provider's hosts. A key that is set up for one of them is the provider's key."""
    hosts = {host_of(provider.url), host_of(provider.usual_url)}
    served = {f"{host}:{settings.server.port}" for host in LOOPBACK}
    return hosts | served if provider.name == DEEPSEEK.name else hosts
