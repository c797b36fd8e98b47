"""The checks of every part that is trained within a model."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from czsl_core.common.errors import UserError, listed
from czsl_core.testing.devices import PRETEND, DrawnOnCpu, PretendDevice
from czsl_core.testing.expecting import close, differing, expect
from czsl_core.testing.harness import BATCH, EPOCHS, Harness
from czsl_core.testing.subject import Subject
from czsl_core.training.partial_photos import takes_partial_samples

_MAX_STEPS = 40
"""The most steps to wait for a part that acts only occasionally."""
_ROUNDING = 5e-3
"""The tolerance for features' rounding to float16, which varies with the batch and the device."""


def shapes(subject: Subject) -> None:
    refusals = []
    for description, settings in subject.setups.items():
        try:
            try:
                harness = Harness(subject, settings)
            except UserError as refusal:
                refusals.append(refusal)
                continue
            harness.step(0)
            harness.step(EPOCHS - 1)
            harness.scores()
        except Exception as error:
            error.add_note(description)
            raise
    if len(refusals) == len(subject.setups):
        raise refusals[0]


def batch_of_one(subject: Subject) -> None:
    harness = Harness(subject)
    # A backbone is frozen unless the user says otherwise, and its norms are then in eval mode.
    harness.train(batch=BATCH if subject.kind == "backbone" else 1)
    together = harness.scores()
    ends = torch.tensor([0, BATCH - 1])
    alone = torch.cat([harness.scores(photo) for photo in ends.split(1)])
    expect(
        close(together[ends], alone, _ROUNDING),
        "In eval mode, a photo's scores depend on the rest of its batch. Reduce and normalise over "
        "the last dimension, never the first.",
    )


def gradients(subject: Subject) -> None:
    harness = Harness(subject)
    reached = set()
    own = {name: each for name, each in harness.part.named_parameters() if each.requires_grad}
    submodules = dict(harness.part.named_modules())
    for name, factor in harness.part.rate_factors().items():
        expect(
            name in submodules and 0 <= factor < math.inf,
            f"`rate_factors` gives {factor} for '{name}'. Give a factor of 0 or more for the name "
            "of a submodule, as `named_modules` has it.",
        )
    known = set(harness.model.parameters())
    for epoch in range(_MAX_STEPS):
        harness.step(epoch)
        expect(
            known.issuperset(_parameters_behind(harness.loss)),
            "The loss depends on weights that the part does not own, so they are neither trained "
            "nor stored. Make layers in the constructor, and keep several in an nn.ModuleList or "
            "nn.ModuleDict, not in a list or dict.",
        )
        found = {name: w.grad for name, w in harness.model.named_parameters() if w.grad is not None}
        expect(
            all(each.isfinite().all() for each in found.values()),
            "A gradient is NaN or infinite. Add a small number under each root and log, also in "
            "the branch that torch.where leaves out.",
        )
        reached |= {name for name, weight in own.items() if weight.grad is not None}
        if subject.kind == "score_term":
            harness.scores()
        towers = harness.model.extractor.backbone._towers
        attached = subject.kind == "tuner" and any(t.attached_at is not None for t in towers)
        acted = harness.watch.gave_tensors or subject.kind == "backbone" or attached
        if epoch >= EPOCHS - 1 and acted and reached == own.keys():
            break
    expect(acted, f"It returned no tensor in {_MAX_STEPS} steps, so it would not affect a run.")
    expect(
        harness.watch.differentiable or subject.kind not in ("composer", "scorer", "loss"),
        "No gradient passes through its results. Remove .detach(), .item() and torch.no_grad() "
        "from the path between its inputs and its outputs.",
    )
    expect(
        reached == own.keys(),
        f"No gradient reaches {listed(sorted(own.keys() - reached))}. Use these weights, leave "
        "them out, or freeze them with requires_grad_(False).",
    )


def determinism(subject: Subject) -> None:
    first = _outputs(Harness(subject).train(range(EPOCHS - 1)))
    second = _outputs(Harness(subject).train(range(EPOCHS - 1)))
    found = differing(first, second)
    expect(
        not found,
        f"Two runs with one seed differ, in {listed(found, 3)}. Draw from torch's own generator, "
        "which the run seeds, and keep nothing in the class or the module.",
    )


def save_and_load(subject: Subject) -> None:
    harness = Harness(subject)
    if subject.kind != "backbone":
        frozen = set(harness.model.extractor.parameters())
        expect(
            frozen.isdisjoint(harness.part.parameters()),
            "It keeps the backbone as a submodule, so each run would store its weights. Reach it "
            "through self.context.backbone.",
        )
    for epoch in range(EPOCHS - 1):
        harness.step(epoch)
        harness.scores()  # Validation follows each epoch, and must leave no stale values behind.
    fresh = Harness(subject, seed=1)
    fresh.model.load_state(load(save(harness.model.state())), {})
    found = differing(_outputs(harness), _outputs(fresh))
    expect(
        not found,
        f"A run that is stored and loaded again differs, in {listed(found, 3)}. Keep every value "
        "that is random or that changes, such as a counter, in a parameter or in "
        "self.register_buffer(...).",
    )


def modes(subject: Subject) -> None:
    harness = Harness(subject).train()
    before = harness.model.state()
    first = harness.scores()
    found = differing(before, harness.model.state(), 0)
    expect(
        not found,
        f"Scoring in eval mode changes {listed(found, 3)}. Update state only `if self.training`.",
    )
    expect(
        close(first, harness.scores()),
        "In eval mode, the same photos get different scores each time. Use nn.Dropout, or pass "
        "training=self.training, and add noise only `if self.training`.",
    )


def partial_labels(subject: Subject) -> None:
    """Check that a missing label is not taken for a class, as indexing with -1 would take it."""
    terms = []
    for missing_id in (-1, -2):
        harness = Harness(subject)
        if not takes_partial_samples(harness.part):
            return
        harness.missing_id = missing_id
        terms.append(harness.step(0) | harness.step(EPOCHS - 1))
    found = differing(terms[0], terms[1])
    expect(
        not found,
        f"`partial` takes the id of a missing label for a class, in {listed(found, 3)}. Mask the "
        "samples where `samples.labels < 0`, or use `samples.cross_entropy`.",
    )


def bf16(subject: Subject) -> None:
    harness = Harness(subject)
    harness.bf16 = True
    rounded = harness.train().scores()
    harness.bf16 = False
    expect(
        close(harness.scores(), rounded, 0.2),
        "In bf16 the scores are far from those in fp32. Call .float() before a step that needs "
        "precision, within torch.autocast(x.device.type, enabled=False).",
    )


def device(subject: Subject) -> None:
    harness = Harness(subject)
    with PretendDevice():
        harness.to(PRETEND).train().scores()


def gpu(subject: Subject) -> None:
    """Check that the GPU matches the CPU. Dropout is off: no two devices draw the same masks."""
    # By chance, rounding can put a ReLU's input on either side of 0. A true fault shows twice.
    found = _gpu_differences(subject, BATCH)
    if found:
        found = _gpu_differences(subject, BATCH - 1)
    expect(
        not found,
        f"On {subject.device} it differs from the CPU, in {listed(found, 3)}. Look for ties in "
        "sort, topk or argmax, and for writes to repeated indices.",
    )


def _gpu_differences(subject: Subject, first_batch: int) -> list[str]:
    assert subject.device is not None
    harnesses = [Harness(subject), Harness(subject).to(subject.device)]
    values = []
    for harness in harnesses:
        with DrawnOnCpu(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            harness.step(0, first_batch, dropout=False)
            values.append(_outputs(harness, dropout=False))
    return differing(values[0], values[1], 4 * _ROUNDING)


def _outputs(harness: Harness, dropout: bool = True) -> dict[str, Tensor]:
    """Return the scores, and then the loss terms and gradients of the last training step."""
    outputs = {"the scores": harness.scores(), **harness.step(EPOCHS - 1, dropout=dropout)}
    found = [each.grad.flatten() for each in harness.model.parameters() if each.grad is not None]
    return {**outputs, "the gradients": torch.cat(found)}


def _parameters_behind(loss: Tensor) -> Iterator[nn.Parameter]:
    """Yield every parameter in the autograd graph of `loss`."""
    stack: list[Any] = [loss.grad_fn]
    visited = set()
    while stack:
        node = stack.pop()
        if node is None or node in visited:
            continue
        visited.add(node)
        stack += [earlier for earlier, _ in node.next_functions]
        weight = getattr(node, "variable", None)
        if isinstance(weight, nn.Parameter):
            yield weight
