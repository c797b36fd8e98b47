"""Recognising peft adapters, which must be merged into their base model before czsl loads them."""

from pathlib import Path

from czsl_core.common.errors import UserError


def merging_advice(adapter: Path | str = "ADAPTER") -> str:
    """Return sentences that tell the user how to merge an adapter into its base model."""
    return (
        "Merge it into its base model, with `merged = peft.PeftModel.from_pretrained(base, "
        f"{str(adapter)!r}).merge_and_unload()`. Then give the folder that "
        "`merged.save_pretrained` and the processor write as the model, or `merged.state_dict()` "
        "as its weights file."
    )


def refuse_adapter(folder: Path, shown: Path | str) -> None:
    """Raise `UserError` if a folder has an adapter's configuration. `shown` names the folder."""
    if (folder / "adapter_config.json").is_file():
        raise UserError(f"'{shown}' holds a peft adapter, not a model. {merging_advice(shown)}")
