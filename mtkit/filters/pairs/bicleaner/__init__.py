"""The real Bicleaner. It is GPL, so it only ever runs as a subprocess, in an environment of its own."""
