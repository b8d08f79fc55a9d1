"""From sources to exact counts, rows and a shuffled corpus on disk, in a small fixed memory."""
