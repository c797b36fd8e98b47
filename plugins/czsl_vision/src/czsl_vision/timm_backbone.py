"""Backbones from timm. It is imported when one is built, so that a dry run does not wait for it."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from czsl_core import Preprocessing, UserError
from czsl_vision import tracing
from czsl_vision.library_backbone import LibraryBackbone
from czsl_vision.plugin import timm_folder
from czsl_vision.source import CONFIG, Source, read_weights, reason


class TimmBackbone(LibraryBackbone):
    """A timm model. Its global feature is the input of the model's classifier."""

    family = "timm"

    def _load(self, source: Source) -> tuple[Any, Preprocessing]:
        import timm

        name, source, classifier = _locate(source)
        file = None if self.options.random_weights else _one_file(source)
        try:
            if file is None:
                model = timm.create_model(name, pretrained=False)
            else:
                overlay = _strict_loading(file, classifier)
                model = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay)
            model.reset_classifier(0)
        except Exception as error:
            raise UserError(
                f"Cannot load '{self.options.name}'{f' from {file}' if file else ''} "
                f"({reason(error)}). {source.advice}"
            ) from error
        data = timm.data.resolve_model_data_config(model)
        self._own_size = data["input_size"][1:]
        return model, Preprocessing(
            size=min(self._own_size),
            mean=tuple(data["mean"]),
            std=tuple(data["std"]),
            resize="crop" if data["crop_mode"] == "center" else "squash",
            crop_fraction=min(data["crop_pct"], 1.0),
            interpolation=data["interpolation"],
        )

    def _patch_size(self) -> Any:
        return getattr(getattr(self.model, "patch_embed", None), "patch_size", None)

    def _resize(self, shape: tuple[int, int]) -> None:
        if hasattr(self.model, "set_input_size") and shape != tuple(self._own_size):
            self.model.set_input_size(img_size=shape)

    def _run_model(self, pixels: Tensor) -> Tensor:
        return self.model.forward_features(pixels)

    def _own_result(self, output: Tensor) -> tuple[Tensor, Tensor]:
        return self.model.forward_head(output, pre_logits=True), self.to_tokens(output)

    def _learn_finish(self, found: tracing.Trace) -> None:
        self.finish_calls = nn.ModuleList(found.after)

    def finish(self, state: Tensor) -> tuple[Tensor, Tensor]:
        return self._own_result(tracing.chain(self.finish_calls, state))

    def to_map(self, state: Tensor) -> Tensor:
        if state.dim() == 4 and getattr(self.model, "output_fmt", None) == "NHWC":
            return state.permute(0, 3, 1, 2)
        return super().to_map(state)


def _locate(source: Source) -> tuple[str, Source, Any]:
    """Return the name for `create_model`, the weights' source and the classifier's layer names."""
    import timm

    name = source.name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    bare = name.removeprefix("timm/")
    listed = None
    if "/" not in bare and not timm_folder(name):
        listed = _listed(bare)
        name = (listed.hf_hub_id or f"timm/{bare}").rstrip("/")
    source = replace(source, name=name)
    if listed and not source.local(CONFIG):
        return bare, source, listed.classifier

    config, folder = source.json(CONFIG), source.file(CONFIG).parent
    if "architecture" not in config:
        hint = " Try --backbone hf:NAME." if "model_type" in config else ""
        raise UserError(f"{folder / CONFIG} does not describe a timm model.{hint}")
    if listed and config["architecture"] != timm.models.get_arch_name(bare):
        raise UserError(
            f"{folder} holds a {config['architecture']}, not a {timm.models.get_arch_name(bare)}. "
            f"To use it, choose --backbone timm:{folder}."
        )
    return f"local-dir:{folder}", source, config.get("pretrained_cfg", config).get("classifier")


def _listed(name: str) -> Any:
    """Return timm's built-in pretrained configuration of a model, which needs no download."""
    import timm

    try:
        if timm.is_model(name):
            return timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError:
        pass  # The architecture is known, and the tag after its dot is not.
    near = get_close_matches(name, [*timm.list_models(), *timm.list_pretrained()], n=1)
    hint = f" Did you mean '{near[0]}'?" if near else ""
    raise UserError(f"timm has no model '{name}', and there is no such folder.{hint}")


def _one_file(source: Source) -> Path:
    first, *shards = source.weight_files()
    if shards:
        raise UserError(f"timm reads one weights file, and {first.parent} has several.")
    return first


def _strict_loading(file: Path, classifier: Any) -> dict[str, Any]:
    """Return the settings that make timm load `file` and fail on any missing weight.

    timm lets weights go missing whenever it changes the number of classes. So the model is built
    with as many as the file has.
    """
    layer = classifier[0] if isinstance(classifier, list | tuple) else classifier
    state = read_weights(file)
    classes = len(state.get(f"{layer}.weight", ()))
    return {
        "state_dict": state,
        "source": "",
        "custom_load": False,
        "num_classes": classes,
        "label_offset": 0,
    }
