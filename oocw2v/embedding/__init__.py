"""Vectors for texts, from any model. Importing this does not load the compiler."""
