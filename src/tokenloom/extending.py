"""The base classes and helpers of a whole outside task."""

from tokenloom.core.options import Options
from tokenloom.core.spec import Lazy
from tokenloom.display.markup import element
from tokenloom.explorer.task_views import Page, TaskViews
from tokenloom.loader.steps import BatchStep
from tokenloom.scoring.scorer import Scorer
from tokenloom.training.loss import share_of_step
from tokenloom.training.running import run_model

__all__ = [
    "BatchStep",
    "Lazy",
    "Options",
    "Page",
    "Scorer",
    "TaskViews",
    "element",
    "run_model",
    "share_of_step",
]
