"""The limits of size and load. Past one of size the answer is 413, and past one of load it is 429."""

from dataclasses import dataclass

MEGABYTE = 1 << 20


@dataclass(frozen=True)
class Limits:
    body_bytes: int = MEGABYTE  # of a request with text
    file_bytes: int = 32 * MEGABYTE  # of a request with a file or a glossary
    texts: int = 10_000  # in one request
    requests: int = 512  # in progress
    files: int = 64  # being uploaded, translated or kept for download
    file_seconds: float = 30 * 60  # how long a translated file is kept
    glossaries: int = 1000
    glossary_characters: int = 20_000_000  # of all stored glossaries
    body_pause_seconds: float = 30  # the longest silence while a body is sent

    @property
    def long_requests(self) -> int:
        """How many of the requests in progress may be long ones, so that there is always room for short ones."""
        return max(1, self.requests // 8)
