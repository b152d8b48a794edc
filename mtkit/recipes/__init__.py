"""Whole jobs, written against the backend interface only."""
