"""A backbone's states as tokens, whatever their layout."""

from torch import Tensor


def channel_axis(state: Tensor, channels: int) -> int:
    """Return the axis of a state's channels: 1 for a CNN's map, and otherwise the last."""
    return 1 if state.dim() == 4 and state.shape[1] == channels else -1


def as_tokens(state: Tensor, channels: int) -> Tensor:
    """Return a state as tokens [B, T, channels]."""
    return state.movedim(channel_axis(state, channels), -1).flatten(1, -2)


def as_state(tokens: Tensor, like: Tensor) -> Tensor:
    """Undo `as_tokens`: return tokens [B, T, D] in the layout of the state `like`."""
    axis = channel_axis(like, tokens.shape[-1])
    return tokens.reshape(like.movedim(axis, -1).shape).movedim(-1, axis)
