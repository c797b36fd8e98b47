"""The interface of tuners, which add trainable modules to the backbone."""

from czsl_core.parts.context import ModelPart


class Tuner(ModelPart):
    """A part that adds trainable modules, such as adapters or prompts, to a frozen backbone.

    Its constructor calls `attach` on `context.backbone`, or on the text tower `backbone.text`.

    Features are cached up to the lowest image block that has a module attached.
    """

    kind = "tuner"
