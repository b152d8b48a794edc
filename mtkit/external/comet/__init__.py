"""COMET, computed by the `unbabel-comet` package in an environment of its own."""
