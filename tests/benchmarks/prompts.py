"""Pair prompts through ViT-L/14's text tower, forward and backward, on random weights.

    python tests/benchmarks/prompts.py

Times are processor seconds on one thread. The peak is the whole process's, image tower included.
"""

import time

import torch
import torch.nn.functional as F
from timing import peak_gb
from torch.utils.checkpoint import checkpoint

import czsl_core as czsl

CGQA = 413, 674, 5592
"""Attributes, objects and training pairs."""
PADDED = 8
"""A pair's prompt has 7 tokens, and CSP's code pads it to 8."""


def random_pairs(attributes, objects, pairs):
    """[pairs, 2] distinct ones, in which every attribute occurs."""
    each = torch.arange(pairs)
    generator = torch.Generator().manual_seed(0)
    order = torch.rand(attributes, objects, generator=generator).argsort(1)
    return torch.stack([each % attributes, order[each % attributes, each // attributes]], 1)


def soft_prompts(backbone, attributes, objects, pairs, **options):
    seen = random_pairs(attributes, objects, pairs)
    context = czsl.Context(
        attributes=tuple(f"attribute {i}" for i in range(attributes)),
        objects=tuple(f"object {i}" for i in range(objects)),
        train_labels=seen,
        seen_pairs=seen,
        backbone=backbone,
        embeddings=frozenset(czsl.PATHS),
        paths={},
    )
    cls = czsl.get_part("labels", "soft-prompt")
    return cls(cls.Options(dropout=0, **options), context), seen


def shared(labels, pairs):
    return labels.pairs(pairs)


def whole(labels, pairs):
    """The plain way: every prompt in full, in chunks of as many tokens, recomputed likewise."""
    tower = labels.tower
    start, end = tower.marks().split(1)
    before = torch.cat([start, labels.templates[0]])
    mask = torch.full((PADDED, PADDED), -torch.inf).triu(1)

    def chunk(attributes, objects):
        pieces = before, attributes[:, None], objects[:, None], end
        tokens = torch.cat([piece.expand(len(objects), -1, -1) for piece in pieces], 1)
        padded = F.pad(tokens, (0, 0, 0, PADDED - tokens.shape[1]))
        states = tower.transformer(padded + tower.positional_embedding[:PADDED], attn_mask=mask)
        return tower.finish(states[:, tokens.shape[1] - 1])

    words = labels.words
    return torch.cat(
        [
            checkpoint(chunk, words.attributes[a], words.objects[o], use_reentrant=False)
            for rows in pairs.split(labels.options.chunk_tokens // PADDED)
            for a, o in [rows.T]
        ]
    )


def timed(way, labels, pairs):
    """Seconds, and the embeddings and gradients."""
    began = time.process_time()
    embeddings = way(labels, pairs)
    gradients = torch.autograd.grad(embeddings.sin().sum(), list(labels.words.parameters()))
    return time.process_time() - began, (embeddings.detach(), *gradients)


def check_same(found, expected, tolerance):
    """Each tensor against its own largest value, so that small gradients count too."""
    for ours, plain in zip(found, expected, strict=True):
        torch.testing.assert_close(ours, plain, atol=tolerance * plain.abs().max().item(), rtol=0)


def random_vitl14():
    cls = czsl.get_part("backbone", "clip-vitl14")
    return cls(cls.Options(random_weights=True), czsl.BackboneContext())


def main():
    torch.set_num_threads(1)
    backbone = random_vitl14()
    loaded = peak_gb()
    seconds, _ = timed(shared, *soft_prompts(backbone, *CGQA))
    print(
        f"C-GQA's {CGQA[2]:,} training prompts: {seconds:.1f} s, peak memory {peak_gb():.2f} GB "
        f"({loaded:.2f} GB after loading both towers; target under 6 GB)",
        flush=True,
    )
    # A fifth of the size. As many pairs share an attribute, and there is still more than one chunk,
    # so both ways recompute.
    labels, pairs = soft_prompts(backbone, CGQA[0] // 5, CGQA[1], CGQA[2] // 5)
    (ours, found), (plain, expected) = (timed(way, labels, pairs) for way in (shared, whole))
    check_same(found, expected, 1e-4)
    print(
        f"{len(pairs):,} pair prompts: shared prefixes {ours:.1f} s, {PADDED} tokens each "
        f"{plain:.1f} s, {plain / ours:.2f}× (target 3×), peak memory {peak_gb():.2f} GB"
    )


if __name__ == "__main__":
    main()
