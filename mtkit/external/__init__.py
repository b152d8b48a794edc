"""Tools that run in Python environments of their own: fairseq, OpenNMT-py, Bicleaner and COMET."""
