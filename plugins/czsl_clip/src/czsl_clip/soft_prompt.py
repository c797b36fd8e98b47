"""Compositional soft prompts: each attribute and object is one learnable token."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_clip import wording
from czsl_clip.prefix_tree import Ids
from czsl_clip.prompts import Prompts
from czsl_core import Context, LabelEmbeddings, WordTable, WordVectors, mix, on_host

_PAIR, _ATTRIBUTE, _OBJECT = range(3)


class SoftPrompt(Prompts):
    """Learns one token embedding [K] per attribute and per object, shared by all prompts.

    K is the text tower's input width. Each embedding starts as the mean of its name's tokens.
    """

    paper = "Nayak et al., Learning to Compose Soft Prompts for Compositional Zero-Shot Learning"

    class Options(Prompts.Options):
        dropout: float = Field(
            0.3,
            ge=0,
            lt=1,
            description="The dropout rate on the attributes' and objects' token embeddings.",
        )
        learn_template: bool = Field(
            False,
            description="Whether the template's token embeddings learn too, with a copy each for "
            "the prompts of pairs, attributes and objects.",
        )

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        tower = self.tower

        def mean_token_vectors(names: Sequence[str]) -> Tensor:
            tokens = wording.tokenize(tower, names)
            return torch.stack([wording.vectors_of(tower, ids).mean(0) for ids in tokens])

        attributes = mean_token_vectors(context.attributes)
        objects = mean_token_vectors(context.objects)
        self.words = WordTable(WordVectors(attributes=attributes, objects=objects), trainable=True)
        self.dropout = nn.Dropout(options.dropout)

        template = tower.tokenize(options.template)
        wording.check_length(
            tower, "The template with an attribute and an object", len(template) + 2
        )
        templates = wording.vectors_of(tower, template).repeat(3, 1, 1)
        self.templates: Tensor
        """The template's token embeddings [3, P, K], for pairs, attributes and objects."""
        if options.learn_template:
            self.templates = nn.Parameter(templates)
        else:
            self.templates = nn.Buffer(templates, persistent=False)

    def on_train_start(self) -> None:
        if self.tower.padded_length:
            logging.getLogger(__name__).warning(
                "This text tower is not causal, so every step runs it on %d tokens for each "
                "label. --labels residual-prompt runs it once.",
                self.tower.padded_length,
            )

    def primitives(self) -> tuple[Tensor, Tensor]:
        attributes, objects = self._vectors()
        return self._each(_ATTRIBUTE, attributes), self._each(_OBJECT, objects)

    def pairs(self, pairs: Tensor) -> Tensor:
        return self._encode(*self._together(*self._vectors(), on_host(pairs).numpy()))

    def token_states(self, pairs: Tensor) -> Tensor:
        return self._states(*self._together(*self._vectors(), on_host(pairs).numpy()))

    def blend(self, first: Tensor, second: Tensor, share: Tensor) -> LabelEmbeddings:
        attributes, objects = (
            mix(table.index_select(0, first[:, i]), table.index_select(0, second[:, i]), share)
            for i, table in enumerate(self._vectors())
        )
        own = np.arange(len(share)).repeat(2).reshape(-1, 2)
        together = self._together(attributes, objects, own)
        return LabelEmbeddings(
            attribute=self._each(_ATTRIBUTE, attributes),
            object=self._each(_OBJECT, objects),
            pair=self._encode(*together) if self.embeds_pairs else None,
        )

    def _vectors(self) -> tuple[Tensor, Tensor]:
        return self.dropout(self.words.attributes), self.dropout(self.words.objects)

    def _each(self, kind: int, vectors: Tensor) -> Tensor:
        """Encode one prompt for each token embedding [N, K] → [N, width]."""
        return self._encode(*self._prompts(kind, vectors, np.arange(len(vectors))))

    def _together(self, attributes: Tensor, objects: Tensor, pairs: Ids) -> tuple[Tensor, Ids]:
        """Return the prompts of pairs [C, 2] of indices into `attributes` and `objects`."""
        rows = pairs + np.array([0, len(attributes)])
        return self._prompts(_PAIR, torch.cat([attributes, objects]), rows)

    def _prompts(self, kind: int, vectors: Tensor, rows: Ids) -> tuple[Tensor, Ids]:
        """Return a table of token embeddings, and each prompt as indices into it."""
        template = self.templates[kind]
        prompts = wording.after(np.arange(len(template)), rows + len(template))
        return torch.cat([template, vectors]), prompts
