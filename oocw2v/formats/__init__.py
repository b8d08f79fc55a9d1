"""Other programs' vector files, streamed in and out."""
