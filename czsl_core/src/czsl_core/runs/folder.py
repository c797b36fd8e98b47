"""The files of a run. docs/runs.md describes them. Reading them needs no plugin and no backbone."""

import hashlib
import json
import logging
import re
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors.torch import save
from torch import Tensor

from czsl_core import migration
from czsl_core.common.errors import UserError, first_line
from czsl_core.common.files import write_bytes, write_json
from czsl_core.common.shell import shell_words
from czsl_core.common.tensor_files import read_tensors
from czsl_core.data.dataset import Dataset
from czsl_core.data.stored_split import as_json, from_json
from czsl_core.evaluation.results import Results
from czsl_core.migration import FORMAT, StoredRules
from czsl_core.parts.outcome import Outcome
from czsl_core.parts.records import WordVectors
from czsl_core.runs import hub

logger = logging.getLogger(__name__)

_CHECKSUMMED = ("split.json", "words.safetensors", "weights.safetensors", "outcomes.safetensors")
_OWN_FILES = (*_CHECKSUMMED, "run.json", "metrics.json", "history.json", "checkpoint.safetensors")


class RunFolder:
    """A stored run's files, read on first use. It needs no plugin, backbone or photo."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        """The run's folder."""
        self.recipe = self.path / "recipe.toml"
        """The file with all of the run's settings."""
        self.checkpoint = self.path / "checkpoint.safetensors"
        """The file to resume from. It is removed when the run finishes."""
        self.scratch = self.path / "folds"
        """A folder for callbacks' checkpoints. It is removed when the run finishes."""

    @classmethod
    def of_finished_run(cls, path: str | Path) -> "RunFolder":
        """Open the run in a folder, or the shared run at `hf://USER/REPO[@REVISION]`.

        Raises:
            UserError: There is no run, or it is unfinished or too new.
        """
        folder = cls(hub.download_run(path) if hub.is_address(path) else path)
        if folder.address and not (folder.finished and folder.is_shared):
            raise UserError(
                f"{folder.address} is not a complete folder from `czsl share`. To open another "
                "kind of run, fetch it with `hf download --local-dir DIR`, and give DIR."
            )
        if not (folder.recipe.is_file() or folder.begun):
            raise UserError(f"{path} is not a run: it has no run.json.")
        if folder.begun:
            folder.info  # noqa: B018  A newer format is refused before anything else is read.
        if not folder.finished:
            raise UserError(
                f"The run has not finished. To resume: czsl run --resume --out {shell_words(path)}"
            )
        return folder

    @classmethod
    def create(
        cls, path: Path, info: Mapping[str, Any], dataset: Dataset, files: Mapping[str, Any]
    ) -> "RunFolder":
        """Write a finished run in today's format, with checksums. Its `recipe` is left to write.

        Args:
            path: An empty folder.
            info: The content of run.json.
            dataset: The data to describe in split.json.
            files: The content of the other files by name, as `write` takes it.
        """
        folder = cls(path)
        write_json(path / "split.json", as_json(dataset), indent=None)
        for name, content in files.items():
            folder.write(name, content)
        names = ("split.json", *files)
        checksums = {name: _checksum(folder._content(name), name) for name in names}
        folder.write("run.json", {**info, "format": FORMAT, "checksums": checksums})
        return folder

    @property
    def address(self) -> str | None:
        """`hf://USER/REPO@COMMIT` if the folder is in the hub's cache, and otherwise None."""
        return hub.address_of(self.path)

    @property
    def is_shared(self) -> bool:
        """Whether `czsl share` wrote the folder. Its `dataset` then has labels, but no photos."""
        return self.begun and "shared" in self.info

    @property
    def begun(self) -> bool:
        """Whether the split, the words and the backbone's digest are stored."""
        return (self.path / "run.json").is_file()

    @property
    def finished(self) -> bool:
        """Whether the run has been trained and evaluated."""
        return (self.path / "metrics.json").is_file()

    @property
    def has_progress(self) -> bool:
        """Whether an epoch or the whole run has finished."""
        return self.finished or self.checkpoint.exists() or self.scratch.exists()

    @cached_property
    def info(self) -> dict[str, Any]:
        """The content of run.json: parts, settings, versions and the chosen biases."""
        info = self._content("run.json")
        version = info.get("format") if isinstance(info, dict) else None
        if not isinstance(version, int):
            raise UserError(f"{self.path} is not a run: its run.json has no format version.")
        if version > FORMAT:
            raise UserError(
                f"{self.path} is a run of format {version}, and this czsl reads up to {FORMAT}. "
                "Upgrade czsl."
            )
        return migration.run_info(info)

    @property
    def rules(self) -> StoredRules:
        """How the run's weights were trained to see a photo."""
        return StoredRules(**self.info["rules"])

    @property
    def is_earlier_format(self) -> bool:
        """Whether an earlier release of czsl began the run."""
        return migration.first_format(self.info) < FORMAT

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The metrics by split and world, from metrics.json."""
        return self.read("metrics.json")

    @cached_property
    def history(self) -> list[dict[str, Any]]:
        """The entries of history.json, one per epoch."""
        return migration.history(self.read("history.json"))

    @cached_property
    def dataset(self) -> Dataset:
        """The run's photos, labels and splits, from split.json."""
        return from_json(migration.split(self.read("split.json"), self.info["settings"]))

    @cached_property
    def words(self) -> WordVectors | None:
        """The stored word vectors, or None if the run had none."""
        if not self.info["has_words"]:
            return None
        return WordVectors(**self.read("words.safetensors"))

    def require_photos(self, purpose: str) -> None:
        """Raise `UserError` if this is a shared run, which does not know its photos.

        Args:
            purpose: It completes the message "... has no photos to", as in "audit".
        """
        if self.is_shared:
            name = self.address or self.path
            raise UserError(f"{name} is a shared run, and has no photos to {purpose}.")

    def require_local(self) -> None:
        """Raise `UserError` if the folder is in the hub's cache, where czsl writes nothing."""
        if self.address:
            raise UserError(
                f"{self.address} is in the hub's cache, and cannot be changed. Make a copy of "
                f"your own first: czsl share {self.address} --out DIR"
            )

    def require_held_out(self, purpose: str) -> None:
        """Raise `UserError` if the run has no held-out photos, as a refit or a shared run.

        Args:
            purpose: It completes the message "... has none to", as in "calibrate on".
        """
        self.require_photos(purpose)
        if not len(self.dataset.ids("val")):
            source = self.info["source_run"]
            advice = f" It is a refit of {source}: use that run." if source else ""
            raise UserError(
                f"{self.path} trained on all its photos, so it has none to {purpose}.{advice}"
            )

    def weights(self) -> dict[str, Tensor]:
        """Return the best epoch's tensors by name, without those of the frozen backbone."""
        return self.read("weights.safetensors")

    def outcome(self, split: str, world: str = "closed") -> Outcome:
        """Return the stored outcome of the photos `dataset.ids(split)`, in that order.

        Args:
            split: "val" or "test".
            world: One that `metrics` has for that split, such as "closed" or "open".
        """
        self.require_photos("give the outcomes of")
        tensors = self.read("outcomes.safetensors")
        return Outcome(
            pairs=tensors[f"{split}/{world}/pairs"],
            scores=tensors[f"{split}/{world}/scores"],
            seen=tensors[f"{split}/{world}/seen"],
            bias=self.info["biases"][world],
        )

    def has(self, name: str) -> bool:
        """Return whether the run has the file `name`, or had it when it finished."""
        return name in self.info["checksums"] or (self.path / name).is_file()

    def read(self, name: str) -> Any:
        """Return a file's content, after checking it against any checksum that the run stored.

        A .json file gives its value, a .safetensors file its tensors by name, and others bytes.
        """
        content = self._content(name)
        stored = self.info["checksums"].get(name)
        if stored and self.finished and stored != _checksum(content, name):
            change = f"{self.path / name} has been changed or damaged since the run finished."
            if name != "metrics.json":
                raise UserError(
                    f"{change} Restore the original file, or train again: czsl run --recipe "
                    f"{shell_words(self.recipe)}"
                )
            logger.warning(f"{change} `czsl evaluate` gives the run's own metrics.")
        if name.endswith(".safetensors"):
            return migration.tensors(name, read_tensors(self.path / name)[0])
        return content

    def write(self, name: str, content: Any) -> None:
        """Write a file atomically, from content of the form that `read` gives, with no checksum."""
        self.require_local()
        if name.endswith(".json"):
            write_json(self.path / name, content)
        elif name.endswith(".safetensors"):
            write_bytes(self.path / name, save(dict(content)))
        else:
            write_bytes(self.path / name, content)

    def _content(self, name: str) -> Any:
        try:
            content = (self.path / name).read_bytes()
            return json.loads(content) if name.endswith(".json") else content
        except (OSError, ValueError, RecursionError) as error:
            raise UserError(f"Cannot read {self.path / name}: {first_line(error)}") from error


class RunWriter(RunFolder):
    """The folder of a run that is being trained."""

    def begin(self, info: dict[str, Any], dataset: Dataset, words: WordVectors | None) -> None:
        write_json(self.path / "split.json", as_json(dataset), indent=None)
        if words is not None:
            self.write("words.safetensors", vars(words))
        self._write_info(
            {"format": FORMAT, **info, "has_words": words is not None, "checksums": {}}
        )

    def finish(
        self,
        info: dict[str, Any],
        weights: Mapping[str, Tensor],
        results: Results,
        files: Mapping[str, Any],
    ) -> None:
        """Store the results, and mark the run as finished.

        Args:
            info: Facts to add to run.json.
            weights: The model's tensors by name.
            results: The final evaluation's.
            files: The content of the callbacks' files, by name.
        """
        for name, content in files.items():
            self.write(name, content)
        self.write("weights.safetensors", weights)
        outcomes = {
            f"{split}/{world}/{name}": getattr(outcome, name).contiguous()
            for (split, world), outcome in results.outcomes.items()
            for name in ("pairs", "scores", "seen")
        }
        self.write("outcomes.safetensors", outcomes)
        chosen = {"biases": results.biases, "feasibility_threshold": results.threshold}
        names = [name for name in (*_CHECKSUMMED, *files) if (self.path / name).exists()]
        checksums = {name: _checksum(self._content(name), name) for name in names}
        checksums["metrics.json"] = _checksum(results.metrics, "metrics.json")
        self._write_info({**self.info, **info, **chosen, "checksums": checksums})
        write_json(self.path / "metrics.json", results.metrics)  # Last: it marks the run finished.
        self.checkpoint.unlink(missing_ok=True)
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _write_info(self, info: dict[str, Any]) -> None:
        write_json(self.path / "run.json", info)
        self.info = info


def check_file_name(name: str) -> None:
    """Raise `UserError` unless `name` can be a callback's file in a run's folder."""
    if not re.fullmatch(r"\w[\w.-]*\.\w+", name) or name.lower() in (*_OWN_FILES, "recipe.toml"):
        raise UserError(f"A callback cannot store '{name}'. Give it a plain file name of its own.")


def _checksum(content: Any, name: str) -> str:
    """Hash a file's content. JSON is hashed by value, without the photos' movable `root`."""
    if name == "split.json" and isinstance(content, dict):
        content = {key: value for key, value in content.items() if key != "root"}
    if not isinstance(content, bytes):
        content = json.dumps(json.loads(json.dumps(content)), sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:32]
