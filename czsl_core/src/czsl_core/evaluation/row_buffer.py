"""Collecting a few numbers per photo, from many batches and processes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

Rows = dict[str, Tensor]
Key = tuple[str, str]


@dataclass(frozen=True)
class RowBuffer:
    """The per-photo tensors that one process collects, on the CPU.

    Each table is allocated in full at its first batch. Small tensors kept from every batch would
    lie between the freed blocks of scores, and the heap would grow by a block a batch.
    """

    photos: Tensor
    """Each row's index in the split."""
    tables: dict[Key, Rows] = field(default_factory=dict)

    def put(self, key: Key, start: int, rows: Mapping[str, Tensor]) -> None:
        tables = self.tables.setdefault(key, {})
        for name, values in rows.items():
            if name not in tables:
                tables[name] = torch.empty(len(self.photos), *values.shape[1:], dtype=values.dtype)
            tables[name][start : start + len(values)] = values.cpu()


def joined(shares: Sequence[RowBuffer]) -> dict[Key, Rows]:
    """Concatenate the rows of all processes, in the order of the split."""
    shares = [share for share in shares if len(share.photos)]
    order = torch.cat([share.photos for share in shares]).argsort()
    return {
        key: {
            name: torch.cat([share.tables[key][name] for share in shares])[order] for name in rows
        }
        for key, rows in shares[0].tables.items()
    }
