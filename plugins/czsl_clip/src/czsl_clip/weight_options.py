"""The options that say where a backbone's weights come from."""

from typing import Self

from pydantic import Field, model_validator

from czsl_core import Backbone, LocalPath


class WeightOptions(Backbone.Options):
    weights: LocalPath | None = Field(
        None, description="A local folder or weights file, in place of the download."
    )
    random_weights: bool = Field(
        False, description="Build the architecture with no pretrained weights, to time it."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.weights and self.random_weights:
            raise ValueError("give weights or random_weights, not both")
        return self


class OpenClipOptions(WeightOptions):
    as_named: bool = Field(
        False,
        description="Build the architecture exactly as it is named, whatever the weights file: "
        "with GELU unless the name or its tag has QuickGELU, and with position embeddings of "
        "another size resampled.",
    )
