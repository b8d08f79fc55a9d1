"""Moving rows between the shards on disk and a back end's slots."""
