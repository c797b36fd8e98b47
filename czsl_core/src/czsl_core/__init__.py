"""Compositional zero-shot learning from exchangeable parts.

The public API is the names below and `czsl_core.testing`. Other modules may change.
Each name is imported on first use, so that listing plugins does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from czsl_core.api import load_run as load_run
    from czsl_core.api import resolve as resolve
    from czsl_core.api import run as run
    from czsl_core.data.formats import DataFormat as DataFormat
    from czsl_core.data.formats import Records as Records
    from czsl_core.data.settings import DataSettings as DataSettings
    from czsl_core.downloads import download as download
    from czsl_core.downloads import local_model as local_model
    from czsl_core.errors import UserError as UserError
    from czsl_core.evaluation.given import score as score
    from czsl_core.evaluation.outcome import Outcome as Outcome
    from czsl_core.hooks import CONVOLUTIONAL as CONVOLUTIONAL
    from czsl_core.hooks import TEXT_TOWER as TEXT_TOWER
    from czsl_core.hooks import Registration as Registration
    from czsl_core.hooks import hookimpl as hookimpl
    from czsl_core.hooks import register_files as register_files
    from czsl_core.names import plain_name as plain_name
    from czsl_core.options import LocalPath as LocalPath
    from czsl_core.options import Options as Options
    from czsl_core.parts.augmenter import Augmenter as Augmenter
    from czsl_core.parts.augmenter import Partners as Partners
    from czsl_core.parts.augmenter import VirtualSamples as VirtualSamples
    from czsl_core.parts.backbone import Backbone as Backbone
    from czsl_core.parts.backbone import BackboneContext as BackboneContext
    from czsl_core.parts.backbone import Preprocessing as Preprocessing
    from czsl_core.parts.backbone import TextTower as TextTower
    from czsl_core.parts.base import Context as Context
    from czsl_core.parts.base import Part as Part
    from czsl_core.parts.composer import Composer as Composer
    from czsl_core.parts.debiaser import Debiaser as Debiaser
    from czsl_core.parts.encoder import PrimitiveEncoder as PrimitiveEncoder
    from czsl_core.parts.evaluator import Evaluator as Evaluator
    from czsl_core.parts.evaluator import ScoreBatch as ScoreBatch
    from czsl_core.parts.labels import LabelEncoder as LabelEncoder
    from czsl_core.parts.layers import Head as Head
    from czsl_core.parts.layers import mlp as mlp
    from czsl_core.parts.layers import pool_map as pool_map
    from czsl_core.parts.layers import start_at_zero as start_at_zero
    from czsl_core.parts.loss import Loss as Loss
    from czsl_core.parts.records import PAIR_PATHS as PAIR_PATHS
    from czsl_core.parts.records import PATHS as PATHS
    from czsl_core.parts.records import PIXELS as PIXELS
    from czsl_core.parts.records import Activations as Activations
    from czsl_core.parts.records import Candidates as Candidates
    from czsl_core.parts.records import Embeddings as Embeddings
    from czsl_core.parts.records import Features as Features
    from czsl_core.parts.records import LabelEmbeddings as LabelEmbeddings
    from czsl_core.parts.records import Needs as Needs
    from czsl_core.parts.records import Progress as Progress
    from czsl_core.parts.records import mix as mix
    from czsl_core.parts.scorer import Scorer as Scorer
    from czsl_core.parts.step import Step as Step
    from czsl_core.parts.words import WordSource as WordSource
    from czsl_core.parts.words import WordTable as WordTable
    from czsl_core.parts.words import WordVectors as WordVectors
    from czsl_core.registry import get_part as get_part
    from czsl_core.report.evidence import Evidence as Evidence
    from czsl_core.report.page import Page as Page
    from czsl_core.report.section import Section as Section
    from czsl_core.report.writing import write_report as write_report
    from czsl_core.runs.run import Run as Run

_MODULES = {
    "api": "load_run resolve run",
    "data.formats": "DataFormat Records",
    "data.settings": "DataSettings",
    "downloads": "download local_model",
    "errors": "UserError",
    "evaluation.given": "score",
    "evaluation.outcome": "Outcome",
    "hooks": "CONVOLUTIONAL TEXT_TOWER Registration hookimpl register_files",
    "names": "plain_name",
    "options": "LocalPath Options",
    "parts.augmenter": "Augmenter Partners VirtualSamples",
    "parts.backbone": "Backbone BackboneContext Preprocessing TextTower",
    "parts.base": "Context Part",
    "parts.composer": "Composer",
    "parts.debiaser": "Debiaser",
    "parts.encoder": "PrimitiveEncoder",
    "parts.evaluator": "Evaluator ScoreBatch",
    "parts.labels": "LabelEncoder",
    "parts.layers": "Head mlp pool_map start_at_zero",
    "parts.loss": "Loss",
    "parts.records": (
        "PAIR_PATHS PATHS PIXELS Activations Candidates Embeddings "
        "Features LabelEmbeddings Needs Progress mix"
    ),
    "parts.scorer": "Scorer",
    "parts.step": "Step",
    "parts.words": "WordSource WordTable WordVectors",
    "registry": "get_part",
    "report.evidence": "Evidence",
    "report.page": "Page",
    "report.section": "Section",
    "report.writing": "write_report",
    "runs.run": "Run",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'czsl_core' has no attribute '{name}'")
    return getattr(import_module(f"czsl_core.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
