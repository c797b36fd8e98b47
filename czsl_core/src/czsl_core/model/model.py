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
"""The prefix of the score term `zero-shot/NAME`. Given a weight, that term replaces all others.

The score is then the cosine between the backbone's own image embedding and the embedding that the
untrained label encoder NAME gives a pair.
"""


class Model(nn.Module):
    """A run's backbone and parts, as one module.

    `encode` turns the backbone's features into embeddings, `candidates` embeds pairs of labels,
    and `score` compares the two.
    """

    seen_pairs: Tensor
    """[S, 2] the attribute and object ids of the training pairs."""
    seen_index: Tensor
    """[A, O] a pair's row in `seen_pairs`, or -1."""
    attribute_columns: Tensor | None
    """`Context.attribute_columns`, on the model's device."""
    other_attributes: Tensor | None
    """`Context.other_attributes`, on the model's device."""

    def __init__(
        self, extractor: FeatureExtractor, parts: Mapping[str, Part], context: Context
    ) -> None:
        """Combine the parts. Their keys, KIND/NAME, are also the prefixes of stored tensors."""
        super().__init__()
        self.extractor = extractor
        self.context = context
        """The run's labels and sizes, as its parts were told them."""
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
        prefix = f"{kind}/"
        parts = self.parts.items()
        return {key.removeprefix(prefix): part for key, part in parts if key.startswith(prefix)}

    def _only(self, kind: str) -> Any:
        return next(iter(self.of_kind(kind).values()), None)

    def all_parts(self) -> list[Part]:
        """Return every part except the backbone."""
        return [part for part in self.parts.values() if isinstance(part, Part)]

    @property
    def labels(self) -> LabelEncoder:
        """The label encoder."""
        return self._only("labels")

    @property
    def composer(self) -> Composer | None:
        """The composer, if the run has one."""
        return self._only("composer")

    @property
    def scorer(self) -> Scorer:
        """The scorer."""
        return self._only("scorer")

    @property
    def debiaser(self) -> Debiaser | None:
        """The debiaser, if the run has one."""
        return self._only("debiaser")

    def seen_pairs_from_host(self) -> Tensor:
        """Return `seen_pairs` as a tensor that `on_host` reads without waiting for the device."""
        if self._sent_pairs.device != self.seen_pairs.device:
            self._sent_pairs = to_device(self.context.seen_pairs, self.seen_pairs.device)
        return self._sent_pairs

    def score_weights(self) -> dict[str, float]:
        """Return the weights of the score's terms that are not 0, by path or by KIND/NAME."""
        weights = {path: each.score for path, each in self.context.paths.items()}
        for key, part in self._score_terms.items():
            weights[key] = getattr(part, "added_score_weight", 0)
        return {term: weight for term, weight in weights.items() if weight}

    def set_score_weights(self, weights: Mapping[str, float]) -> None:
        """Change the weights of some of the score's terms, named as in `score_weights`."""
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
        """Run the rest of the backbone on a batch."""
        return self.extractor.features(inputs)

    def encode(self, features: Features) -> Embeddings:
        """Run the encoder and the composer, and return the embeddings [B, W] on each path."""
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
        """Run the rest of the backbone, and then `encode`."""
        return self.encode(self.features(inputs))

    def embed_with_pooled(self, inputs: Activations) -> Embeddings:
        """Return what `embed` does, with the photos' global features as `extras["pooled"]`."""
        features = self.features(inputs)
        embeddings = self.encode(features)
        return replace(embeddings, extras={**embeddings.extras, "pooled": features.pooled.float()})

    def compare(self, path: str, images: Embeddings, labels: Tensor) -> Tensor:
        """Return logits [B, C]: `Scorer.compare` in float32, divided by the path's temperature."""
        with torch.autocast(labels.device.type, enabled=False):
            scores = self.scorer.compare(path, images.apply(_in_float32), labels.float())
        return scores / self.context.paths[path].temperature

    @torch.no_grad()
    def embed_pairs(self, pairs: Tensor) -> Tensor:
        """Return the label embeddings [C, W] of pairs [C, 2], encoded a batch at a time."""
        pairs = pairs.to(self.seen_pairs.device)
        encoder = self.labels if self.zero_shot is None else self.zero_shot
        table = torch.empty(len(pairs), encoder.width, device=pairs.device)
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            rows = slice(start, start + _PAIRS_AT_ONCE)
            table[rows] = encoder.pairs(pairs[rows])
        return table

    @torch.no_grad()
    def candidates(self, pairs: Tensor) -> Candidates:
        """Encode each of the pairs [C, 2] once, ready for `score`."""
        pairs = pairs.to(self.seen_pairs.device)
        table = None
        if self.context.paths["direct"].score or self.context.paths["composed"].score:
            table = self.embed_pairs(pairs)
        attributes, objects = self.labels.primitives()
        labels = LabelEmbeddings(attribute=attributes.float(), object=objects.float(), pair=table)
        if self.zero_shot is not None:
            scaled = replace(labels, pair=F.normalize(labels["direct"], dim=1))
            return Candidates(pairs=pairs, labels=scaled)
        with torch.autocast(pairs.device.type, enabled=False), matmul_precision("highest"):
            return self.scorer.prepare(Candidates(pairs=pairs, labels=labels))

    def score(self, images: Embeddings, candidates: Candidates) -> Tensor:
        """Return the scores [B, C] of photos for candidates, without the bias on unseen pairs.

        They are computed in full float32, since 16 bits or TF32 would tie close candidates.
        """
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
        state = {}
        for prefix, tensors in self._states():
            names = self.extractor.stored_names if prefix == "backbone" else {}
            for key, tensor in tensors.items():
                state[f"{prefix}/{names.get(key, key)}"] = tensor.to("cpu", copy=True).contiguous()
        return state

    def load_state(self, state: Mapping[str, Tensor], versions: Mapping[str, int]) -> None:
        """Load what `state` returned.

        Args:
            state: The tensors by name.
            versions: By KIND/NAME, the `state_version` that each part had when they were stored.
                A part that is left out is taken to have the same as now.
        """
        by_prefix: dict[str, dict[str, Tensor]] = {}
        for name, tensor in migration.weights(state, self.parts).items():
            prefix, _, key = name.rpartition("/")
            by_prefix.setdefault(prefix, {})[key] = tensor
        modules = {"backbone": self.extractor.backbone, "heads": self.heads, **self.parts}
        for prefix, current in self._states():
            stored = by_prefix.get(prefix, {})
            module = modules[prefix]
            version = versions.get(prefix)
            if isinstance(module, Part) and version is not None and version != module.state_version:
                stored = module.migrate_state(stored, version)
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
