"""mtkit's own torch networks. Only training imports them."""
