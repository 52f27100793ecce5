"""The agents that deepwarm knows: a *recipe* points one at the proxy, and `launch` applies it."""
