"""A *recipe* says how to point a known agent at the proxy, and `launch` applies it."""
