"""Asks the model, and measures how far its reply can be trusted."""

import re
from dataclasses import dataclass
from statistics import fmean

from pickwatch import ConfidenceModel, consensus
from pickwatch.estimators.calibration.confidence import Resolution
from pickwatch.estimators.calibration.signals import is_refusal
from plan_agent.models import Model, Prompt
from plan_agent.settings import Settings

_HEDGE = re.compile(r"\b(?:maybe|perhaps|possibly|might|could|unclear|uncertain|depends)\b", re.IGNORECASE)
_CONFLICT = re.compile(r"\b(?:however|either|conflict\w*|contradict\w*|disagree\w*)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Evidence:
    """`answer` is the medoid of the samples, or None if they all refuse."""

    answer: str | None
    samples: list[str]
    signals: dict[str, float]
    mean_logprob: float | None
    resolution: Resolution
    trusted: bool


class Witness:
    """The one path from a prompt to a confidence, for the executor, the demo and the evaluation alike."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self._confidence = (
            ConfidenceModel.load(settings.confidence) if settings.confidence else ConfidenceModel()
        )

    def ask(self, prompt: Prompt) -> Evidence:
        by_keywords = self._settings.evidence == "keywords"
        samples = self._model.sample(prompt, 1 if by_keywords else self._settings.samples)
        texts = [sample.text for sample in samples]
        if by_keywords:
            answer, signals = _read_keywords(texts[0])
        else:
            found = consensus(texts)
            answer, signals = found.answer, found.signals
        logprobs = [sample.mean_logprob for sample in samples if sample.mean_logprob is not None]
        resolution = self._confidence.assess(signals)
        trusted = answer is not None and resolution.good_confidence >= self._settings.defer_below
        return Evidence(answer, texts, signals, fmean(logprobs) if logprobs else None, resolution, trusted)


def _read_keywords(reply: str) -> tuple[str | None, dict[str, float]]:
    """Stand-ins for the three signals, from the wording of one reply. A tool's name always looks sure."""
    refuses = is_refusal(reply)
    hedges, conflicts = len(_HEDGE.findall(reply)), len(_CONFLICT.findall(reply))
    signals = {
        "agreement": 0.0 if refuses else 1 / (1 + hedges + conflicts),
        "answerability": 0.0 if refuses else 1 / (1 + hedges),
        "dispersion": float(refuses or conflicts > 0),
    }
    return None if refuses else reply, signals
