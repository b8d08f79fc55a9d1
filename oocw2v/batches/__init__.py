"""A model's rows and vectors as batches for other frameworks."""
