"""The base class of the label encoders that use a text tower."""

from typing import Any

from pydantic import Field
from torch import Tensor

from czsl_clip.encoding import CHUNK_TOKENS, encode, last_states
from czsl_clip.prefix_tree import Ids
from czsl_clip.wording import TEMPLATE, Template
from czsl_core import TEXT_TOWER, Context, LabelEncoder, TextTower


class Prompts(LabelEncoder):
    """Embeds "TEMPLATE attribute object", "TEMPLATE attribute" and "TEMPLATE object"."""

    requires = (TEXT_TOWER,)
    aligned = True
    memory_options = ("chunk_tokens",)

    class Options(LabelEncoder.Options):
        template: Template = Field(TEMPLATE, description="The words before the names.")
        chunk_tokens: int = Field(
            CHUNK_TOKENS,
            ge=1,
            description="The number of tokens that go through the text tower at once. Fewer need "
            "less memory.",
        )

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        self.width = self.tower.width
        self.temperature = self.tower.temperature

    @property
    def tower(self) -> TextTower:
        """The backbone's text tower. It is no submodule, so it is not saved with this part."""
        tower = self.context.backbone.text
        if tower is None:
            raise TypeError("This backbone is registered with TEXT_TOWER, and its `text` is None.")
        return tower

    def _encode(self, vectors: Tensor, prompts: Ids) -> Tensor:
        return encode(self.tower, vectors, prompts, self.options.chunk_tokens)

    def _states(self, vectors: Tensor, prompts: Ids) -> Tensor:
        """Return as many last token states as the shortest possible prompt of a pair has."""
        count = len(self.tower.tokenize(self.options.template)) + 3
        return last_states(self.tower, vectors, prompts, self.options.chunk_tokens, count)
