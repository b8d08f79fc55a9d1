"""Runs: the stages in order, the methods, and the one training loop."""
