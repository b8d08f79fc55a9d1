"""Questions to a stored model, answered a block at a time."""
