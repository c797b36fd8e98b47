"""The base class of label encoders that refine learnt prompts."""

from typing import Any, Literal

from pydantic import Field
from torch import Tensor

from czsl_baselines.common.options import Dropout
from czsl_core import TEXT_TOWER, Context, LabelEncoder, TextTower, get_part


class RefinedPrompts(LabelEncoder):
    """Holds a label encoder of czsl_clip as `prompts`, and passes on what it does not refine."""

    requires = (TEXT_TOWER,)
    aligned = True

    class Options(LabelEncoder.Options):
        prompts: Literal["soft-prompt", "residual-prompt"] | None = Field(
            None,
            description="The prompts to refine. By default, `soft-prompt` with a learnt template, "
            "or `residual-prompt` on a text tower that pads every prompt, as SigLIP's does.",
        )
        prompt_dropout: Dropout = Field(0.3, description="The dropout rate on learnt vectors.")

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        usual = "residual-prompt" if self.tower.padded_length else "soft-prompt"
        name = options.prompts or usual
        self.soft = name == "soft-prompt"
        prompt_options = {"dropout": options.prompt_dropout}
        if self.soft:
            prompt_options["learn_template"] = True
        cls = get_part("labels", f"czsl_clip/{name}")
        self.prompts: LabelEncoder = cls(cls.Options(**prompt_options), context)
        self.width = self.prompts.width
        self.temperature = self.prompts.temperature

    @property
    def tower(self) -> TextTower:
        assert self.context.backbone.text is not None
        return self.context.backbone.text

    def primitives(self) -> tuple[Tensor, Tensor]:
        return self.prompts.primitives()

    def token_states(self, pairs: Tensor) -> Tensor:
        return self.prompts.token_states(pairs)
