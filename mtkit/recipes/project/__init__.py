"""A whole project: its Makefile, the gathering of its raw files, and its report."""
