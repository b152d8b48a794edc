import signal

from mtkit import host

# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Tests of the library match messages as the command line shows them. tests/api switches this off again.
host.command = ""
