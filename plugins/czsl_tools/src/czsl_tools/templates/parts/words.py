import zlib
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from czsl_core import WordSource


class Trigrams(WordSource):
    """Names → unit vectors [N, width] of hashed letter triples. Like spellings lie close."""

    class Options(WordSource.Options):
        width: int = Field(256, ge=1, description="Of each vector.")

    def vectors(self, names: Sequence[str]) -> Tensor:
        counts = torch.zeros(len(names), self.options.width)
        for row, name in enumerate(names):
            for start in range(len(name)):
                triple = f" {name} "[start : start + 3]
                counts[row, zlib.crc32(triple.encode()) % self.options.width] += 1
        return F.normalize(counts)
