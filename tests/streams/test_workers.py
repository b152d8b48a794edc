import signal
import threading

from mtkit.properties import cached_property
from mtkit.streams.workers import in_workers


def test_a_worker_can_be_forked_while_another_thread_computes_a_cached_property():
    started, forked = threading.Event(), threading.Event()

    class Item:
        def __init__(self, waits):
            self.waits = waits

        @cached_property
        def value(self):
            if self.waits:
                started.set()
                forked.wait()
            return 7

    def work(_):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)  # ends a deadlock
        return Item(waits=False).value

    thread = threading.Thread(target=lambda: Item(waits=True).value)
    thread.start()
    started.wait()
    try:
        assert list(in_workers(work, iter([0]), 1)) == [(0, 7)]
    finally:
        forked.set()
        thread.join()
