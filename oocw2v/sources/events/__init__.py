"""Tables with one event to a row, read many rows at a time. Begin at `log.py`."""
