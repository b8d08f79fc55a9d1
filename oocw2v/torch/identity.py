"""Tells whether a table has the vectors that a state was saved with, without reading them.

An identity is two digests, of which either is enough: that of the generation, and a *mark*
of the steps that led to the vectors. A commit records the mark, so a state that was saved
just before a commit fits the generation that it makes.
"""

import numpy as np
import torch
import xxhash

from oocw2v.base.arrays import Array, Floats
from oocw2v.store.snapshot import Snapshot

_UNKNOWN = "00" * 8


def of(base: Snapshot, mark: str | None) -> torch.Tensor:
    """The identity of `base`, or of the changes to it that have `mark`.

    It is a tensor of bytes, which every format of checkpoint can hold and none will round.
    """
    if mark:
        digests = _UNKNOWN, mark
    else:
        digests = _stored(base), base.generation["history"][-1].get("mark", _UNKNOWN)
    return torch.tensor([list(bytes.fromhex(digest)) for digest in digests], dtype=torch.uint8)


def same(saved: object, present: torch.Tensor) -> bool:
    """Whether two identities share a digest."""
    if not isinstance(saved, torch.Tensor) or saved.shape != present.shape:
        return False
    pairs = zip(saved.tolist(), present.tolist(), strict=True)
    return any(theirs == ours and any(ours) for theirs, ours in pairs)


def after_change(base: Snapshot, mark: str | None, rows: Array, values: Floats) -> str:
    """The mark after one more step."""
    digest = xxhash.xxh3_64((mark or _stored(base)).encode())
    digest.update(np.ascontiguousarray(rows).data)
    digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()


def _stored(base: Snapshot) -> str:
    return xxhash.xxh3_64_hexdigest(base.identity.encode())
