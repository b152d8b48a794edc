"""COMET's scores, and facts about its checkpoints, in an SQLite file that several runs can share.

Keys are stored as hashes, so the file holds none of the scored text.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from mtkit import host
from mtkit.cache import cache_folder

Key = tuple[str | int, ...]
_LOCK_SECONDS = 60  # how long to wait for another run's transaction


class Cache:
    """A mapping to JSON values. If its file cannot be used, it warns once and then stores nothing."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or cache_folder("comet", "scores.sqlite")
        self._usable = True

    def get(self, key: Key) -> Any:
        return self.get_many([key]).get(key)

    def get_many(self, keys: Iterable[Key]) -> dict[Key, Any]:
        """The values of the keys that are stored."""
        if not self._usable:
            return {}
        try:
            with closing(self._connect()) as database:
                database.execute("BEGIN")  # one lock for all the keys
                query = "SELECT value FROM entries WHERE key = ?"
                rows = {key: database.execute(query, [_hash(key)]).fetchone() for key in keys}
            return {key: json.loads(row[0]) for key, row in rows.items() if row}
        except (sqlite3.Error, OSError, ValueError) as error:
            self._disable(error)
            return {}

    def update(self, entries: Mapping[Key, Any]) -> None:
        """Store all the entries or, if the run is killed, none."""
        if not self._usable:
            return
        rows = [(_hash(key), json.dumps(value)) for key, value in entries.items()]
        try:
            with closing(self._connect()) as database, database:
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)
        except (sqlite3.Error, OSError) as error:
            self._disable(error)

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=_LOCK_SECONDS)
        database.execute("CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value TEXT) WITHOUT ROWID")
        return database

    def _disable(self, error: Exception) -> None:
        self._usable = False
        host.get_logger(__name__).warning(
            f"warning: scores are not cached, because {self.path} cannot be used ({error}); "
            "delete that file, or set MTKIT_CACHE to another folder"
        )


def _hash(key: Key) -> bytes:
    return hashlib.sha256(json.dumps(key).encode()).digest()[:16]
