"""The lock of the tokenizers' word caches, which grow as they are used and so serve one thread at a time.

It is one for the process, so that tokenizers can still be pickled.
"""

import os
import threading

CACHE_LOCK = threading.RLock()

# A worker must not be forked while another thread is changing a cache.
os.register_at_fork(before=CACHE_LOCK.acquire, after_in_parent=CACHE_LOCK.release, after_in_child=CACHE_LOCK.release)
