"""Recognising peft adapters, which are no model until they are merged into their base."""

from pathlib import Path

from czsl_core import UserError


def merging_advice(adapter: Path | str = "ADAPTER") -> str:
    return (
        "Merge it into its base model, with `merged = peft.PeftModel.from_pretrained(base, "
        f"{str(adapter)!r}).merge_and_unload()`. Then give what `merged.save_pretrained` and the "
        "processor write to hf-clip, or `merged.state_dict()` as open_clip's weights file."
    )


def refuse_adapter(folder: Path, shown: Path | str) -> None:
    """Raise `UserError` if a folder has an adapter's configuration. `shown` names the folder."""
    if (folder / "adapter_config.json").is_file():
        raise UserError(f"'{shown}' holds a peft adapter, not a model. {merging_advice(shown)}")
