"""Scripts that run in a toolkit's own Python, which may be as old as 3.8. They never import mtkit."""
