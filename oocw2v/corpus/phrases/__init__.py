"""Finding the pairs of words that belong together, and joining them before the counting."""
