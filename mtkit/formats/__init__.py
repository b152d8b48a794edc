"""Readers and writers for translation memories, tables and other corpus formats."""
