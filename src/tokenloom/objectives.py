"""The objectives. Pass one to a loader as `objective=`, in place of the store's own."""

from tokenloom.training.objectives.base import Objective
from tokenloom.training.objectives.classes import SequenceClasses
from tokenloom.training.objectives.masked import MaskedLM
from tokenloom.training.objectives.tokens import NextToken, Seq2Seq, TokenClasses

__all__ = ["MaskedLM", "NextToken", "Objective", "Seq2Seq", "SequenceClasses", "TokenClasses"]
