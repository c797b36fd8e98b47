"""The parts of a run as one module."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from czsl_core import migration
from czsl_core.common.errors import UserError, listed
from czsl_core.common.process_state import matmul_precision
from czsl_core.model.extractor import FeatureExtractor
from czsl_core.model.stored_names import under_module_names
from czsl_core.parts.additive_scores import add_spread, is_additive
from czsl_core.parts.composer import Composer
from czsl_core.parts.context import Context, PathWeights
from czsl_core.parts.debiaser import Debiaser
from czsl_core.parts.labels import LabelEncoder
from czsl_core.parts.layers import Head
from czsl_core.parts.part import Part
from czsl_core.parts.records import Activations, Candidates, Embeddings, Features, LabelEmbeddings
from czsl_core.parts.scorer import Scorer
from czsl_core.parts.transfers import to_device
from czsl_core.plugins.registry import registry

_PAIRS_AT_ONCE = 8192

ZERO_SHOT = "zero-shot"
"""The score term `zero-shot/NAME` replaces all others: the cosine between the backbone's own image
embedding and the untrained label encoder NAME."""


class Model(nn.Module):
    """A run's backbone and parts, as one module."""

    seen_pairs: Tensor
    seen_index: Tensor
    """[A, O] a pair's row in `seen_pairs`, or -1."""
    attribute_columns: Tensor | None
    other_attributes: Tensor | None

    def __init__(
        self, extractor: FeatureExtractor, parts: Mapping[str, Part], context: Context
    ) -> None:
        """Combine the parts. Their keys, KIND/NAME, are also the prefixes of stored tensors."""
        super().__init__()
        self.extractor, self.context = extractor, context
        self.parts = nn.ModuleDict(parts)
        self.zero_shot: LabelEncoder | None = None
        """The label encoder of the `ZERO_SHOT` term, if the score has it."""
        # By their members and not by their kind, since a loss may be a score term too.
        self._score_terms: dict[str, Any] = {
            k: p for k, p in parts.items() if hasattr(p, "added_scores")
        }
        self._embedders: list[Any] = [p for p in parts.values() if hasattr(p, "embed_extras")]
        lacking = sorted(context.embeddings - {"composed", *self._only("encoder").gives})
        self.heads = nn.ModuleDict({path: Head(context) for path in lacking})
        index = torch.full((len(context.attributes), len(context.objects)), -1)
        index[tuple(context.seen_pairs.T)] = torch.arange(len(context.seen_pairs))
        self.register_buffer("seen_pairs", context.seen_pairs.clone(), persistent=False)
        self._sent_pairs = context.seen_pairs.clone()
        self.register_buffer("seen_index", index, persistent=False)
        for name in ("attribute_columns", "other_attributes"):
            self.register_buffer(name, getattr(context, name), persistent=False)

    def of_kind(self, kind: str) -> dict[str, Any]:
        """Return the parts of one kind, by name."""
        keys = ((key, *key.split("/", 1)) for key in self.parts)
        return {name: self.parts[key] for key, part_kind, name in keys if part_kind == kind}

    def _only(self, kind: str) -> Any:
        return next(iter(self.of_kind(kind).values()), None)

    def all_parts(self) -> list[Part]:
        return [part for part in self.parts.values() if isinstance(part, Part)]

    @property
    def labels(self) -> LabelEncoder:
        return self._only("labels")

    @property
    def composer(self) -> Composer | None:
        return self._only("composer")

    @property
    def scorer(self) -> Scorer:
        return self._only("scorer")

    @property
    def debiaser(self) -> Debiaser | None:
        return self._only("debiaser")

    def seen_pairs_from_host(self) -> Tensor:
        """Return `seen_pairs` as a tensor that `on_host` reads without waiting for the device."""
        if self._sent_pairs.device != self.seen_pairs.device:
            self._sent_pairs = to_device(self.context.seen_pairs, self.seen_pairs.device)
        return self._sent_pairs

    def score_weights(self) -> dict[str, float]:
        """Return the weight of each term of the score, by its path or its part's KIND/NAME."""
        weights = {path: each.score for path, each in self.context.paths.items()}
        weights |= {k: getattr(p, "added_score_weight", 0) for k, p in self._score_terms.items()}
        return {term: weight for term, weight in weights.items() if weight}

    def set_score_weights(self, weights: Mapping[str, float]) -> None:
        """Change the weights of the terms that `weights` names."""
        paths = cast(dict[str, PathWeights], self.context.paths)  # The parts share this one dict.
        for term, weight in weights.items():
            if term in paths:
                paths[term] = replace(paths[term], score=weight)
            elif term.startswith(f"{ZERO_SHOT}/"):
                self.zero_shot = self.untrained_labels(term.partition("/")[2]) if weight else None
                for tower in self.extractor.backbone._towers:
                    tower._added_tokens.is_off = bool(weight)
            else:
                self._score_terms[term].added_score_weight = weight

    def untrained_labels(self, name: str) -> LabelEncoder:
        """Return the label encoder `name`: the run's own if it is one, and else a new one."""
        cls = registry().find("labels", name).load()
        if isinstance(self.labels, cls) and getattr(self.labels.options, "pair_prompts", True):
            return self.labels
        return cls(cls.Options(), self.context).to(self.seen_pairs.device).eval()

    def features(self, inputs: Activations) -> Features:
        return self.extractor.features(inputs)

    def encode(self, features: Features) -> Embeddings:
        embeddings = self._only("encoder")(features)
        added: dict[str, Any] = {path: head(features.pooled) for path, head in self.heads.items()}
        needs = self.scorer.needs()
        asked = {key: getattr(features, key) for key in ("tokens", "pooled") if getattr(needs, key)}
        for part in self._embedders:
            asked |= part.embed_extras(features)
        embeddings = replace(embeddings, **added, extras={**embeddings.extras, **asked})
        for part in self.all_parts():
            embeddings = part.refine_embeddings(embeddings)
        if self.composer is not None:
            composed = self.composer(embeddings["attribute"], embeddings["object"])
            if "composed" in self._only("encoder").gives:
                composed = composed + embeddings["composed"]
            embeddings = replace(embeddings, composed=composed)
        if self.zero_shot is not None:
            embeddings = replace(embeddings, direct=self.context.backbone.project(features.pooled))
        return embeddings.apply(_in_float32)

    def embed(self, inputs: Activations) -> Embeddings:
        return self.encode(self.features(inputs))

    def embed_with_pooled(self, inputs: Activations) -> Embeddings:
        """Embed photos, and pass their global features on in `extras`."""
        embeddings = self.encode(features := self.features(inputs))
        return replace(embeddings, extras={**embeddings.extras, "pooled": features.pooled.float()})

    def compare(self, path: str, images: Embeddings, labels: Tensor) -> Tensor:
        with torch.autocast(labels.device.type, enabled=False):
            scores = self.scorer.compare(path, images.apply(_in_float32), labels.float())
        return scores / self.context.paths[path].temperature

    @torch.no_grad()
    def candidates(self, pairs: Tensor) -> Candidates:
        """Encode each of the pairs [C, 2] once, ready for `score`."""
        pairs, table = pairs.to(self.seen_pairs.device), None
        encoder = self.labels if self.zero_shot is None else self.zero_shot
        if self.context.paths["direct"].score or self.context.paths["composed"].score:
            table = torch.empty(len(pairs), encoder.width, device=pairs.device)
            for start in range(0, len(pairs), _PAIRS_AT_ONCE):
                rows = slice(start, start + _PAIRS_AT_ONCE)
                table[rows] = encoder.pairs(pairs[rows])
        attributes, objects = self.labels.primitives()
        labels = LabelEmbeddings(attribute=attributes.float(), object=objects.float(), pair=table)
        if self.zero_shot is not None:
            scaled = replace(labels, pair=F.normalize(labels["direct"], dim=1))
            return Candidates(pairs=pairs, labels=scaled)
        with torch.autocast(pairs.device.type, enabled=False), matmul_precision("highest"):
            return self.scorer.prepare(Candidates(pairs=pairs, labels=labels))

    def score(self, images: Embeddings, candidates: Candidates) -> Tensor:
        """Score in full float32: 16 bits or TF32 would tie and reorder close candidates."""
        device = candidates.pairs.device
        with torch.autocast(device.type, enabled=False), matmul_precision("highest"):
            if self.zero_shot is not None:
                return F.normalize(images["direct"], dim=1) @ candidates.labels["direct"].T
            scores = self.scorer.score(images, candidates)
            additive = []
            for term in self._score_terms.values():
                weight = getattr(term, "added_score_weight", 0)
                if weight and is_additive(term):
                    additive.append((weight, term.additive_scores(images, candidates)))
                elif weight:
                    scores = scores.add(term.added_scores(images, candidates), alpha=weight)
            return add_spread(scores, additive, candidates)

    def state(self) -> dict[str, Tensor]:
        """Return a CPU copy of all weights and buffers, except those of the frozen backbone."""
        renamed = {f"backbone/{k}": f"backbone/{n}" for k, n in self.extractor.stored_names.items()}
        state = {f"{p}/{key}": t for p, tensors in self._states() for key, t in tensors.items()}
        return {renamed.get(k, k): t.to("cpu", copy=True).contiguous() for k, t in state.items()}

    def load_state(self, state: Mapping[str, Tensor], versions: Mapping[str, int]) -> None:
        """Load what `state` returned, migrating each part from its stored version in `versions`."""
        state = migration.weights(state, self.parts)
        for prefix, current in self._states():
            stored = {
                k.rpartition("/")[2]: t for k, t in state.items() if k.rpartition("/")[0] == prefix
            }
            modules = {"backbone": self.extractor.backbone, "heads": self.heads, **self.parts}
            module, version = modules[prefix], versions.get(prefix)
            if isinstance(module, Part) and version not in (None, module.state_version):
                stored = module.migrate_state(stored, version or 0)
            if prefix == "backbone":
                stored = under_module_names(stored, self.extractor.stored_names)
            mismatched = sorted(stored.keys() ^ current.keys())
            mismatched += [
                key for key in stored if key in current and stored[key].shape != current[key].shape
            ]
            if mismatched:
                raise UserError(
                    f"The stored weights of {prefix} do not fit the installed part: "
                    f"{listed(mismatched)}. A part that changes its tensors needs a new "
                    "state_version and migrate_state."
                )
            module.load_state_dict(stored, strict=False)

    def _states(self) -> Iterator[tuple[str, dict[str, Tensor]]]:
        yield "backbone", self.extractor.tuned_state()
        yield "heads", self.heads.state_dict()
        for key, part in self.parts.items():
            yield key, part.state_dict()


def _in_float32(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor
