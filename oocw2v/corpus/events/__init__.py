"""From a log of events to sessions, by a stable external sort. Begin at `sessions.py`."""
