"""What preparing a corpus came to, as a checkpoint records it."""

from dataclasses import dataclass, field

from oocw2v.store.records import Segments


@dataclass
class Numbered:
    words: int
    distinct: int  # keys ever seen, with a row or not
    vocabulary: Segments


@dataclass
class Phrased:
    learnt: int = 0  # new phrases
    arrays: dict[str, Segments] = field(default_factory=dict)  # for the model
    joined: int = 0  # by how many the new tokens have become fewer


@dataclass
class Text(Numbered):
    tokens: int  # that have rows
    neighbours: int
    whole: bool  # the run rewrites the model, and leaves no layers
    tokens_again: int = 0  # the last of the text, which the model had already
    positions_again: int = 0
    documents: int = 0  # rows after this run, where the method gives documents any
    document_keys: Segments | None = None
