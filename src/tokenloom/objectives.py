"""The objectives. Pass one to a loader as `objective=`, in place of the store's own."""

from tokenloom.tasks.preference.objectives.dpo import DPO
from tokenloom.tasks.preference.objectives.reward import Reward
from tokenloom.tasks.preference.objectives.sides import OwnLoss
from tokenloom.training.objectives.base import Objective
from tokenloom.training.objectives.classes import SequenceClasses
from tokenloom.training.objectives.masked import MaskedLM
from tokenloom.training.objectives.tokens import NextToken, Seq2Seq, TokenClasses

__all__ = [
    "DPO",
    "MaskedLM",
    "NextToken",
    "Objective",
    "OwnLoss",
    "Reward",
    "Seq2Seq",
    "SequenceClasses",
    "TokenClasses",
]
