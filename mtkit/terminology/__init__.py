"""Glossaries and translation memories. Nothing here knows about models."""
