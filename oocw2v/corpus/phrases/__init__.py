"""Finding the pairs of words that belong together, and joining them, between reading and counting."""
