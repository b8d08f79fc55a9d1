"""The model directory and the files in it. docs/format.md describes them."""
