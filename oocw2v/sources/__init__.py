"""From files and iterables to streams of tokens."""
