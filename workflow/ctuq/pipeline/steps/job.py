"""What a step is given. Paths are relative to the study folder, which is the current one."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Job:
    """`settings` is nested like config.yaml, but holds only what the rule declares.

    `checkpoint_key` tells a training which checkpoint is its own.
    """

    name: str
    settings: Mapping[str, Any]
    wildcards: Mapping[str, str]
    inputs: Mapping[str, list[Path]]
    outputs: Mapping[str, list[Path]]
    checkpoint_key: str

    def input(self, name: str) -> Path:
        (path,) = self.inputs[name]
        return path

    def output(self, name: str) -> Path:
        (path,) = self.outputs[name]
        return path

    def say(self, message: str) -> None:
        """Tell the user, in the terminal and in the job's log."""
        print(f"{self.name}: {message}", flush=True)
