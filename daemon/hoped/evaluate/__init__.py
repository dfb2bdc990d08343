"""How well the embedding predicts a user's own edges, beside simple baselines."""

from hoped.evaluate.evaluation import evaluate
from hoped.evaluate.report import Report

__all__ = ["Report", "evaluate"]
