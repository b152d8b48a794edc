"""One thin module per command: options in, library call, report out."""
