"""The main part of an export's predict.py, which follows czsl's code for photos and thresholds."""

import argparse
import json
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import onnxruntime
from PIL import Image

if TYPE_CHECKING:  # In predict.py, these are defined above.
    MAX_PIXELS = fitted = photo_formats = rendered = cast(Any, None)
    HeldOutAnswers = Marginals = choose_thresholds = decide = cast(Any, None)

_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"


class Model:
    """An exported run. Call it on a photo's path to get the answer of `czsl predict --json`."""

    def __init__(self, folder: Path, accept: float | None = None) -> None:
        self.about = json.loads((folder / "labels.json").read_text("utf-8"))
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry(_WEIGHTS_FOLDER, str(folder))
        # model.onnx declares one output. These bytes declare the scores and `familiar` too.
        graph = (folder / "model.onnx").read_bytes() + bytes.fromhex(self.about["other_outputs"])
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.shape = len(self.about["attributes"]), len(self.about["objects"])
        self.seen = set(map(tuple, self.about["seen"]))
        self.columns = self.about["attribute_columns"]
        self.column_of = np.zeros(self.shape[0], int)
        for column, ids in enumerate(self.columns.values()):
            self.column_of[ids] = column
        self.thresholds = None
        if accept is not None:
            with np.load(folder / "held_out.npz") as arrays:
                held_out = HeldOutAnswers.from_arrays(arrays)
            attributes, objects = self.about["trained"]
            trained = choose_thresholds(held_out, accept, self.column_of[:attributes], objects)
            self.thresholds = trained.with_new_words(*self.shape)

    def __call__(self, path: str | Path, top_k: int = 5) -> dict[str, Any]:
        try:
            pixels = self.pixels(path)
        except Exception as error:  # Pillow's decoders raise many kinds on damaged files.
            problem = f"Cannot read the photo {path}: {getattr(error, 'strerror', None) or error}."
            return {"image": str(path), "predictions": [], "error": problem}
        [probabilities], [scores], [familiar] = self.session.run(None, {"photos": pixels[None]})
        return {"image": str(path)} | self.answer(probabilities, scores, bool(familiar), top_k)

    def pixels(self, path: str | Path) -> np.ndarray:
        photo_formats()
        about = self.about
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError("it has too many pixels")
            photo = rendered(image, about["true_colour"])
        how = (about[key] for key in ("resize", "crop_fraction", "interpolation"))
        return np.asarray(fitted(photo, (about["width"], about["height"]), *how))

    def answer(
        self, probabilities: np.ndarray, scores: np.ndarray, familiar: bool, top_k: int
    ) -> dict[str, Any]:
        """Return the answer for one photo.

        Args:
            probabilities: [A · O] the model's first output.
            scores: [A · O] its second.
            familiar: Its third.
            top_k: How many pairs to give.
        """
        grid = probabilities.reshape(self.shape)
        first_column = grid[self.column_of == 0]
        marginals = Marginals(
            attribute=grid.sum(1)[None],
            object=first_column.sum(0)[None],
            best_pair=first_column.max()[None],
            familiar=np.array([familiar]),
        )
        decisions = decide(marginals, self.column_of, self.thresholds)
        attributes = [self._label("attributes", each) for each in decisions.attributes]
        answer: dict[str, Any] = {
            "predictions": self._best_pairs(grid, scores.reshape(self.shape), top_k),
            "attribute": attributes[0],
            "object": self._label("objects", decisions.object),
        }
        is_accepted = [bool(each.accepted[0]) for each in decisions.attributes]
        accepted: dict[str, Any] = {
            "pair": bool(decisions.pair_accepted[0]),
            "attribute": is_accepted[0],
            "object": bool(decisions.object.accepted[0]),
        }
        if "columns" in self.about:
            answer["attributes"] = dict(zip(self.columns, attributes, strict=True))
            accepted["attributes"] = dict(zip(self.columns, is_accepted, strict=True))
        answer["familiar"] = familiar
        if self.thresholds:
            answer["accepted"] = accepted
        return answer

    def _best_pairs(self, grid: np.ndarray, scores: np.ndarray, top_k: int) -> list[dict[str, Any]]:
        """Return the best pairs of the first attribute column."""
        attributes = np.flatnonzero(self.column_of == 0).tolist()
        predictions = []
        for place in np.argsort(-scores[attributes], axis=None, kind="stable")[:top_k].tolist():
            row, object_ = divmod(place, self.shape[1])
            attribute = attributes[row]
            names = self.about["pairs"][attribute * self.shape[1] + object_]
            prediction = {
                "attribute": names[0],
                "object": names[1],
                "score": float(scores[attribute, object_]),
                "seen": (attribute, object_) in self.seen,
                "probability": float(grid[attribute, object_]),
            }
            predictions.append(prediction | self._new_word_mark(attribute, object_))
        return predictions

    def _label(self, kind: str, decision: Any) -> dict[str, Any]:
        """Return the best of the "attributes" of one column, or of the "objects"."""
        label = int(decision.ids[0])
        found = {"name": self.about[kind][label], "probability": float(decision.probability[0])}
        if kind == "attributes":
            return found | self._new_word_mark(label, 0)
        return found | self._new_word_mark(0, label)

    def _new_word_mark(self, attribute: int, object_: int) -> dict[str, bool]:
        """Say whether either label is a new word, if the model has any."""
        attributes, objects = self.about["trained"]
        if (attributes, objects) == self.shape:
            return {}
        return {"new_word": attribute >= attributes or object_ >= objects}


def photos_in(paths: list[Path]) -> Iterator[Path]:
    formats = photo_formats()
    suffixes = {s for s, name in Image.registered_extensions().items() if name in formats}
    for path in paths:
        inside = (each for each in sorted(path.rglob("*")) if each.suffix.lower() in suffixes)
        shown = (e for e in inside if not any(p.startswith(".") for p in e.relative_to(path).parts))
        yield from shown if path.is_dir() else [path]


def main() -> int:
    parser = argparse.ArgumentParser(description="Print each photo's answer as a line of JSON.")
    parser.add_argument("photos", nargs="+", type=Path, metavar="PHOTO", help="A file or a folder.")
    parser.add_argument(
        "--accept", type=float, metavar="0.9", help="Mark the answers that are sure."
    )
    parser.add_argument("--top-k", type=int, default=5, metavar="K", help="Pairs for a photo (5).")
    arguments = parser.parse_args()
    if arguments.top_k < 1 or not (arguments.accept is None or 0 < arguments.accept < 1):
        parser.error("--accept is a share between 0 and 1, such as 0.9, and --top-k is 1 or more")
    model, status = Model(Path(__file__).parent, arguments.accept), None
    for path in photos_in(arguments.photos):
        answer = model(path, arguments.top_k)
        status = 2 if "error" in answer else status or 0
        sys.stdout.write(json.dumps(answer) + "\n")
    if status is None:
        parser.error("there are no photos there")
    return status


if __name__ == "__main__":
    sys.exit(main())
