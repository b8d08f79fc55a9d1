"""fastText's .bin: its settings, words and counts, their own rows, the n-grams', the output."""
