"""Guards that check what a part's methods return. Each takes the result, then the arguments."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import torch
from torch import Tensor

from czsl_core.parts.augmenter import VirtualSamples
from czsl_core.parts.part import Part
from czsl_core.parts.partial_samples import PartialSamples
from czsl_core.parts.records import PAIR_PATHS, Candidates, Embeddings, LabelEmbeddings
from czsl_core.testing.expecting import expect, expect_tensor, expect_type

Guard = Callable[..., None]
_GUARDS: dict[str, dict[str, Guard]] = defaultdict(dict)
_CPU = torch.device("cpu")


class Watch:
    """A wrapper that guards a part's methods, except in the part's calls to itself."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self.device = _CPU
        self.differentiable = False
        """Whether any result so far has required a gradient."""
        self.gave_tensors = False
        """Whether any result so far has held a tensor that is not empty."""
        self._inside = False
        for name, guard in _GUARDS[part.kind].items():
            setattr(part, name, self._guarded(name, getattr(part, name), guard))

    def _guarded(self, name: str, method: Callable[..., Any], guard: Guard) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            if self._inside:
                return method(*args, **kwargs)
            inputs = [] if name == "prepare" else list(_tensors([*args, *kwargs.values()]))
            versions = [each._version for each in inputs]
            self._inside = True
            try:
                result = method(*args, **kwargs)
                if isinstance(result, Iterator):
                    result = list(result)
            finally:
                self._inside = False
            expect(
                versions == [each._version for each in inputs],
                f"`{name}` changes an argument in place, and other parts read it too. Write "
                "x = x + y for x += y, and leave out inplace=True on an input.",
            )
            guard(self, result, *args, **kwargs)
            if not name.endswith("partners"):
                outputs = list(_tensors(result))
                self.gave_tensors |= any(each.numel() for each in outputs)
                self.differentiable |= any(each.requires_grad for each in outputs)
            return result

        return call

    def rows(self, what: str, found: Any, **rows: int | None) -> None:
        """Expect vectors of the joint space, with the leading sizes in `rows`."""
        width = self.part.width if self.part.kind == "labels" else self.part.context.width
        expect_tensor(what, found, self.device, **rows, W=width)  # type: ignore[arg-type]

    def embeddings(self, what: str, found: Any, **rows: int) -> None:
        expect_type(what, found, Embeddings, "Embeddings(attribute=..., object=...)")
        for path, each in found.present().items():
            self.rows(f"The '{path}' embedding", each, **rows)
        for key, each in found.extras.items():
            expect(
                isinstance(each, Tensor) and each.shape[:1] == tuple(rows.values()),
                f"The extra '{key}' must be a tensor with one row per sample.",
            )

    def terms(self, method: str, found: Any, **rows: int) -> None:
        expect_type(f"The result of `{method}`", found, dict | Mapping, '{"name": tensor}')  # type: ignore[arg-type]
        for name, term in found.items():
            sizes = {} if isinstance(term, Tensor) and term.dim() == 0 else rows
            expect_tensor(f"The term '{name}' of `{method}`", term, self.device, False, **sizes)


def _guards(kind: str, method: str) -> Callable[[Guard], Guard]:
    """Return a decorator that registers a guard for one method of one kind of part."""
    return lambda guard: _GUARDS[kind].setdefault(method, guard)


@_guards("encoder", "forward")
def _encoded(watch: Watch, result: Any, features: Any) -> None:
    watch.embeddings("The result of `forward`", result, B=len(features.pooled))
    for path in watch.part.context.embeddings & set(type(watch.part).gives):  # type: ignore[attr-defined]
        expect(
            path in result.present(),
            f"`forward` gives no '{path}' embedding. Return it, or take it out of `gives`.",
        )


@_guards("composer", "forward")
def _composed(watch: Watch, result: Any, attributes: Tensor, objects: Tensor) -> None:
    watch.rows("The result of `forward`", result, B=len(attributes))


@_guards("composer", "grid")
def _grid(watch: Watch, result: Any, attributes: Tensor, objects: Tensor) -> None:
    watch.rows("The result of `grid`", result, R=len(attributes), C=len(objects))


@_guards("labels", "primitives")
def _primitives(watch: Watch, result: Any) -> None:
    expect(
        isinstance(result, Sequence) and len(result) == 2,
        "`primitives` must return two tensors: attributes [A, W] and objects [O, W].",
    )
    context = watch.part.context
    watch.rows("The first result of `primitives`", result[0], A=len(context.attributes))
    watch.rows("The second result of `primitives`", result[1], O=len(context.objects))


@_guards("labels", "pairs")
def _pairs(watch: Watch, result: Any, pairs: Tensor) -> None:
    watch.rows("The result of `pairs`", result, C=len(pairs))


@_guards("labels", "token_states")
def _token_states(watch: Watch, result: Any, pairs: Tensor) -> None:
    sizes = {"C": len(pairs), "T": None, "K": None}
    expect_tensor("The result of `token_states`", result, watch.device, False, **sizes)


@_guards("labels", "blend")
def _blend(watch: Watch, result: Any, first: Tensor, second: Tensor, share: Tensor) -> None:
    expect_type("The result of `blend`", result, LabelEmbeddings, "LabelEmbeddings")
    names = ["attribute", "object"]
    if watch.part.embeds_pairs:
        names.append("pair")
    for name in names:
        watch.rows(f"The `{name}` of `blend`", getattr(result, name), V=len(share))


@_guards("scorer", "compare")
def _compared(watch: Watch, result: Any, path: str, images: Embeddings, labels: Tensor) -> None:
    shape = "[B, C, W]" if labels.dim() == 3 else "[C, W]"
    what = f"The result of `compare`, for labels {shape},"
    expect_tensor(what, result, watch.device, B=len(images[path]), C=labels.shape[-2])


@_guards("scorer", "prepare")
def _prepared(watch: Watch, result: Any, candidates: Candidates) -> None:
    expect_type("The result of `prepare`", result, Candidates, "the candidates")


@_guards("scorer", "score")
def _scored(watch: Watch, result: Any, images: Embeddings, candidates: Candidates) -> None:
    photos = len(next(iter(images.present().values())))
    expect_tensor("The result of `score`", result, watch.device, B=photos, C=len(candidates.pairs))


@_guards("score_term", "added_scores")
def _added(watch: Watch, result: Any, images: Embeddings, candidates: Candidates) -> None:
    sizes = {"B": len(next(iter(images.present().values()))), "C": len(candidates.pairs)}
    expect_tensor("The result of `added_scores`", result, watch.device, **sizes)


@_guards("loss", "forward")
def _real_terms(watch: Watch, result: Any, step: Any) -> None:
    watch.terms("forward", result, B=len(step.labels))


@_guards("loss", "virtual")
def _virtual_terms(watch: Watch, result: Any, step: Any, samples: VirtualSamples) -> None:
    watch.terms("virtual", result, V=len(samples.labels))


@_guards("loss", "partial")
def _partial_terms(watch: Watch, result: Any, step: Any, samples: PartialSamples) -> None:
    watch.terms("partial", result, V=len(samples.labels))


@_guards("debiaser", "weights")
def _weights(watch: Watch, result: Any, labels: Tensor) -> None:
    if result is not None:
        expect_tensor("The result of `weights`", result, watch.device, V=len(labels))
        expect((result >= 0).all(), "`weights` gives a negative weight. Keep them at 0 or more.")


@_guards("debiaser", "offsets")
def _offsets(watch: Watch, result: Any, path: str) -> None:
    context = watch.part.context
    sizes = {"attribute": {"A": len(context.attributes)}, "object": {"O": len(context.objects)}}
    if result is not None:
        size = sizes.get(path, {"S": len(context.seen_pairs)})
        expect_tensor(f"The result of `offsets('{path}')`", result, watch.device, False, **size)


@_guards("loss", "choose_partners")
@_guards("augmenter", "partners")
def _partners(watch: Watch, result: Any, labels: Tensor, progress: Any) -> None:
    if result is not None:
        sizes: dict[str, int | None] = {"B": len(labels)}
        if isinstance(result, Tensor) and result.dim() > 1:
            sizes["K"] = None
        expect_tensor("The result of `partners`", result, _CPU, True, **sizes)
        expect(
            ((result >= -1) & (result < len(watch.part.context.train_labels))).all(),
            "`partners` must give rows of context.train_labels, or -1 for no partner.",
        )


@_guards("augmenter", "augment")
def _augmented(watch: Watch, result: Any, step: Any, partners: Any) -> None:
    expect(
        isinstance(result, Sequence) and all(isinstance(each, VirtualSamples) for each in result),
        "`augment` must return a list of VirtualSamples, which may be empty.",
    )
    for samples in result:
        _check_samples(watch, samples)


def _check_samples(watch: Watch, samples: VirtualSamples) -> None:
    context = watch.part.context
    count = len(samples.labels)
    shape = len(context.attributes), len(context.objects)
    watch.embeddings("`embeddings`", samples.embeddings, V=count)
    expect(
        (samples.partner_labels is None) == (samples.share is None)
        and not (samples.blend and samples.share is None),
        "`partner_labels` and `share` go together, and `blend` needs both.",
    )
    if samples.share is not None:
        expect_tensor("`share`", samples.share, watch.device, V=count)
        expect(((samples.share >= 0) & (samples.share <= 1)).all(), "Keep `share` from 0 to 1.")
    candidates = context.seen_pairs
    for name in ("candidates", "labels", "partner_labels"):
        pairs = getattr(samples, name)
        if pairs is None:
            continue
        sizes = {"C": None} if name == "candidates" else {"V": count}
        expect_tensor(f"`{name}`", pairs, watch.device, True, **sizes, two=2)
        pairs = pairs.cpu()
        expect(
            ((pairs >= 0) & (pairs < torch.tensor(shape))).all(),
            f"`{name}` has an id out of range. The attribute comes first, and then the object.",
        )
        if name == "candidates":
            candidates = pairs
            expect(
                len(pairs.unique(dim=0)) == len(pairs),
                "`candidates` lists a pair twice. Pass them through .unique(dim=0).",
            )
        elif set(samples.embeddings.present()) & set(PAIR_PATHS):
            expect(
                (pairs[:, None] == candidates).all(2).any(1).all(),
                f"`{name}` has a pair that is no candidate. Unless `candidates` lists others, only "
                "the seen pairs are.",
            )


def _tensors(value: Any) -> Iterator[Tensor]:
    """Yield the tensors in records, lists and dicts, or a step's labels, features, embeddings."""
    if isinstance(value, Tensor):
        yield value
    elif is_dataclass(value):
        yield from _tensors([getattr(value, each.name) for each in fields(value)])
    elif isinstance(value, Mapping):
        yield from _tensors(list(value.values()))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _tensors(each)
    elif hasattr(value, "embeddings"):
        yield from _tensors([value.labels, value.features, value.embeddings])
