"""What a worker process does: one entry of a suite, or one model."""

import logging
from typing import Any

import torch

from torch_coverage import models, suites

MODELS = "models"

Task = tuple[str, str]


def prepare_worker() -> None:
    torch.set_num_threads(1)
    # PyTorch logs each error that a case provokes on purpose.
    logging.disable(logging.CRITICAL)


def run(task: Task) -> Any:
    return models.check_both(task[1]) if task[0] == MODELS else suites.run(*task)


def failures(task: Task, result: Any) -> list[str]:
    if task[0] != MODELS:
        return [f"{task[0]}: {failure}" for failure in result.failures]
    return [f"wrong: {task[1]}: {error}" for error in result[1] if not error < models.TOLERANCE]
