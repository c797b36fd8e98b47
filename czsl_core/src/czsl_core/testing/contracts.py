"""Checks that a part's methods agree with each other, and that its options are valid."""

import tomllib

import torch

from czsl_core.common.errors import listed
from czsl_core.common.options import validated
from czsl_core.parts.records import PATHS
from czsl_core.settings.settings import Settings
from czsl_core.testing.expecting import close, expect
from czsl_core.testing.harness import BATCH, Harness
from czsl_core.testing.subject import Subject


def options(subject: Subject) -> None:
    cls = subject.entry.load()
    for base in cls.__mro__:
        if base.__module__.startswith("czsl_core.parts.") and hasattr(base, "Options"):
            expect(
                issubclass(cls.Options, base.Options),
                f"It drops its kind's options. Write `class Options({base.__name__}.Options)`.",
            )
    settings: Settings = next(iter(subject.setups.values()))
    choice = subject.choice(settings)
    stored = tomllib.loads(settings.to_toml()).get(choice.kind, {}).get(choice.name, {})
    if choice.entry.value and choice.entry.registration.argument:
        stored[choice.entry.registration.argument] = choice.entry.value
    again = validated(cls.Options, stored)
    changed = [name for name, value in choice.options if getattr(again, name) != value]
    expect(
        not changed,
        f"Saving and loading a run's recipe changes {listed(changed)}. Make each default a value "
        "of the option's own type, and let validators accept what they return.",
    )


@torch.no_grad()
def composer(harness: Harness) -> None:
    attributes, objects = torch.randn(BATCH, harness.model.context.width).split([3, BATCH - 3])
    rows = [harness.part(row.expand_as(objects), objects) for row in attributes]
    expect(
        close(torch.stack(rows), harness.part.grid(attributes, objects)),
        "`grid(a, o)[r, c]` is not `forward` of a[r] and o[c]. Mend `grid`, or delete it: the "
        "default is right.",
    )


@torch.no_grad()
def labels(harness: Harness) -> None:
    part = harness.part
    pairs = harness.model.seen_pairs
    whole = part.pairs(pairs)
    rows = torch.tensor([len(pairs) - 1, 2, 2, 0])
    expect(
        close(whole[rows], part.pairs(pairs[rows])),
        "A pair's embedding depends on which others are asked for, or on their order. `pairs` is "
        "called on any chunk: return one row per pair, computed from its own ids.",
    )
    expect(
        close(part.token_states(pairs)[rows], part.token_states(pairs[rows]), 1e-3),
        "A pair's token states depend on which others are asked for. Give every pair the "
        "same number of tokens.",
    )
    first = pairs
    second = pairs.roll(3, 0)
    for share, end in ((1.0, first), (0.0, second)):
        blend = part.blend(first, second, torch.full((len(pairs),), share))
        attributes, objects = part.primitives()
        expect(
            close(blend.attribute, attributes[end[:, 0]], 1e-3)
            and close(blend.object, objects[end[:, 1]], 1e-3)
            and close(blend.pair, part.pairs(end), 1e-3),
            "`blend` must give the first label at a share of 1, and the second at 0.",
        )
    expect(
        not part.aligned or part.width == harness.model.context.backbone.projected_width,
        "Labels that are `aligned` must have the width context.backbone.projected_width.",
    )


@torch.no_grad()
def scorer(harness: Harness) -> None:
    images = harness.model.embed(harness.inputs(torch.arange(BATCH)))
    own = torch.randn(BATCH, 4, harness.model.context.width)
    for path in PATHS:
        rows = [harness.part.compare(path, images, own[row])[row] for row in range(BATCH)]
        expect(
            close(torch.stack(rows), harness.part.compare(path, images, own), 1e-3),
            "`compare` with labels [B, C, W] must score each photo against its own C labels, as "
            "it would against the same labels [C, W].",
        )


def contract(subject: Subject) -> None:
    """Check the part's contract after some training: zero-initialised layers would hide errors."""
    harness = Harness(subject).train()
    harness.model.eval()
    checks = {"composer": composer, "labels": labels, "scorer": scorer}
    checks[subject.kind](harness)
