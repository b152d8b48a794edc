"""Bicleaner. It is under the GPL, so it runs only as a subprocess, in its own environment."""
