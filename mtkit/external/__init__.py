"""Tools that run in Python environments of their own: fairseq, OpenNMT-py and Bicleaner."""
