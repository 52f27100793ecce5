"""What the proxy adds, beside a minimal relay (the floor) and LiteLLM, in one run on loopback."""
