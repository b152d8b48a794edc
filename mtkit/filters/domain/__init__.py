"""The records most like a domain, by cross-entropy difference (Moore and Lewis 2010; Axelrod et al. 2011)."""

from mtkit.filters.domain.selection import select

__all__ = ["select"]
