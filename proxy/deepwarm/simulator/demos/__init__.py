"""The scripted agents of `deepwarm demo`, and the replies of their simulated models."""
