"""The proxy's HTTP face, and all of its I/O.

`app` checks access, then hands a request to the proxy's own `pages` or to the `relay`.
"""
