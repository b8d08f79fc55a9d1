"""Finding the best rows for a query: by a scan, by an index, or for all rows by a join."""
