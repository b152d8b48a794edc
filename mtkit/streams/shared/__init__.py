"""Jobs in which a cluster's workers read and write their own parts of files on a shared file system.

The client handles only offsets and counts. Every task can be repeated, so a worker may die at any time.
"""
