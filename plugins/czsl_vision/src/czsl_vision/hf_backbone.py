"""Backbones from transformers."""

import json
from functools import partial
from inspect import signature
from itertools import combinations_with_replacement
from typing import Any

from torch import Tensor, nn

from czsl_core import Preprocessing
from czsl_vision import hf_loading, tracing
from czsl_vision.library_backbone import LibraryBackbone
from czsl_vision.source import Source

_POOLINGS = ("class token", "mean", "whole")
_NOT_ARCHITECTURE = (
    "_name_or_path",
    "architectures",
    "dtype",
    "id2label",
    "label2id",
    "transformers_version",
)


class HfBackbone(LibraryBackbone):
    """A vision model from transformers.

    The global feature is the model's pooled output. A model without one gives its class token, as a
    ViT does, or else the mean of its tokens.
    """

    family, stable_names = "hf", False

    def _load(self, source: Source) -> tuple[Any, Preprocessing]:
        config = hf_loading.read_config(source)
        preprocessing = hf_loading.read_preprocessing(source)
        return hf_loading.load_model(source, config, self.options.random_weights), preprocessing

    def _patch_size(self) -> Any:
        return getattr(self.model.config, "patch_size", None)

    def _run_model(self, pixels: Tensor) -> Any:
        flag = "interpolate_pos_encoding"
        flags = {flag: True} if flag in signature(self.model.forward).parameters else {}
        return self.model(pixel_values=pixels, return_dict=True, **flags)

    def _own_result(self, output: Any) -> tuple[Tensor, Tensor]:
        tokens = self.to_tokens(output.last_hidden_state)
        if (pooled := output.get("pooler_output")) is not None:
            return pooled.flatten(1), tokens
        has_class_token = any("cls_token" in name for name, _ in self.model.named_parameters())
        return tokens[:, 0] if has_class_token else tokens.mean(1), tokens

    def _learn_finish(self, found: tracing.Trace) -> None:
        """Find the final calls and the pooling that reproduce the model's global feature.

        Models pool between their modules, where no hook sees it, so each usual way is tried.
        """
        pooled, tokens = self._own_result(found.output)
        self.finish_calls = nn.ModuleList(found.after)

        def result(which: int) -> Tensor:
            return self.finish(found.last_state)[which]

        # The first calls act on every token, the next on the pooled ones, and the rest are unused.
        for last, first in combinations_with_replacement(range(len(found.after), -1, -1), 2):
            for pooling in _POOLINGS:
                self._token_calls, self._last_call, self._pooling = first, last, pooling
                if tracing.gives(partial(result, 0), pooled) and tracing.same(result(1), tokens):
                    return
        raise self._refusal("its global feature is neither a class token, a mean nor a pooler's")

    def finish(self, state: Tensor) -> tuple[Tensor, Tensor]:
        calls = list(self.finish_calls)
        state = tracing.chain(calls[: self._token_calls], state)
        tokens = self.to_tokens(state)
        if self._pooling != "whole":
            state = tokens.mean(1) if self._pooling == "mean" else tokens[:, 0]
        return tracing.chain(calls[self._token_calls : self._last_call], state).flatten(1), tokens

    def _describe(self) -> str:
        config = json.loads(self.model.config.to_json_string(use_diff=False))
        settings = {key: value for key, value in config.items() if key not in _NOT_ARCHITECTURE}
        return f"{super()._describe()} {settings}"
