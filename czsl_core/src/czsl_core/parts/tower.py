"""What the image tower and the text tower share: blocks, to which parts attach modules."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from torch import Tensor, nn

from czsl_core.common.errors import UserError
from czsl_core.parts.added_tokens import AddedTokens

Site = Literal["input", "block", "attention", "mlp"]
_SUBLAYERS = {"attention": ("attn", "attention", "self_attn"), "mlp": ("mlp",)}


class Tower(nn.Module):
    """A network of blocks, to which parts can attach adapters, prompts and the like."""

    attached_at: int | None = None
    """The index of the lowest block with a module attached."""

    if TYPE_CHECKING:  # A text tower may have them as an attribute, or not at all.

        @property
        def blocks(self) -> Sequence[nn.Module]: ...

    @cached_property
    def _added_tokens(self) -> AddedTokens:
        return AddedTokens()

    def sublayer(self, index: int, site: Site) -> nn.Module:
        """Return the module that `attach` hooks: block `index`, or its attention or MLP."""
        block = self.blocks[index]
        if site in ("input", "block"):
            return block
        for name in _SUBLAYERS[site]:
            found = getattr(block, name, None)
            if isinstance(found, nn.Module):
                return found
        raise UserError(
            f"A part attaches to the {site} of each block, and this backbone's blocks have none. "
            "Choose a transformer."
        )

    def attach(
        self,
        index: int,
        module: nn.Module,
        site: Site = "block",
        *,
        beside: bool = False,
        before_norm: bool = False,
    ) -> None:
        """Insert a trainable module, such as an adapter, into one of the tower's blocks.

        Call it in a part's constructor, and keep the module as an attribute of that part, so that
        it is trained and stored. Tokens that it adds in the image tower stay out of feature maps.

        Args:
            index: The block, counted from 0.
            module: It takes a state of the tower, and returns one.
            site: What passes through the module: the block's "input", the output of the whole
                "block", or the output of its "attention" or "mlp".
            beside: Run the module in parallel with that layer: it takes the layer's input, and its
                result is added to the layer's output.
            before_norm: With `beside`, give the module the residual stream, as it was before the
                norm that precedes the layer.
        """
        if (before_norm and not beside) or (beside and site == "input"):
            raise ValueError("before_norm needs beside, and beside needs a layer as its site.")
        layer = self.sublayer(index, site)
        tokens = self._added_tokens
        norm_calls = _watch_norms(self.blocks[index]) if before_norm else []
        index %= len(self.blocks)

        def before(_: nn.Module, args: Any) -> Any:
            if tokens.is_off:
                return args
            return (tokens.through(index, module, args[0]), *args[1:])

        def changed(state: Tensor, args: Any, keywords: Any) -> Tensor:
            if not beside:
                return tokens.through(index, module, state)
            layer_input = next(x for x in (*args, *keywords.values()) if isinstance(x, Tensor))
            return state + module(_before_norm(layer_input, norm_calls))

        def after(_: nn.Module, args: Any, keywords: Any, output: Any) -> Any:
            if tokens.is_off:
                return output
            if isinstance(output, tuple):
                return (changed(output[0], args, keywords), *output[1:])
            return changed(output, args, keywords)

        if site == "input":
            layer.register_forward_pre_hook(before)
        else:
            layer.register_forward_hook(after, with_kwargs=True)
        if not beside:
            tokens.watched = True
        if self.attached_at is None or index < self.attached_at:
            self.attached_at = index


def _watch_norms(block: nn.Module) -> list[tuple[Tensor, Tensor]]:
    """Return a list that, while `block` runs, holds the input and output of each of its norms."""
    calls: list[tuple[Tensor, Tensor]] = []
    for child in block.children():
        if "Norm" in type(child).__name__:
            child.register_forward_hook(lambda _, args, output: calls.append((args[0], output)))
    block.register_forward_hook(lambda *_: calls.clear(), always_call=True)
    return calls


def _before_norm(state: Tensor, norm_calls: list[tuple[Tensor, Tensor]]) -> Tensor:
    """Return the input of the norm whose output is `state`, or else `state` itself."""
    for norm_input, norm_output in norm_calls:
        if norm_output is state:
            return norm_input
    return state
