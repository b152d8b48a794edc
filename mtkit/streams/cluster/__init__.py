"""Work on a Dask cluster."""

from mtkit.streams.cluster.client import Cluster

__all__ = ["Cluster"]
