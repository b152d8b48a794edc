"""The public Python API. Its names are exported, lazily, by `mtkit` itself."""
