"""Save and restore a training, so that it carries on as if it had never stopped."""

from dataclasses import dataclass, field
from pathlib import Path

from torch.optim import Optimizer

from ctuq.errors import InputError
from ctuq.io.full_disk import DiskFull
from ctuq.methods.building import load, save
from ctuq.methods.sampler import Sampler
from ctuq.methods.training.batches import Batches


@dataclass
class Progress:
    """Counts the finished `steps`. `sums` and `counts` gather each loss since the last row of `history`."""

    steps: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    sums: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    """A training's saved state. `key` identifies its settings, data, seed and version.

    A file with another key is never resumed. It is renamed instead, and is resumed if its key returns, so a
    forgotten setting costs no training. No random state is saved: each step is seeded from its number.
    """

    path: Path
    key: str

    def write(
        self, model: Sampler, optimizers: dict[str, Optimizer], batches: Batches, progress: Progress
    ) -> None:
        content = {
            "key": self.key,
            "model": model.state_dict(),
            "optimizers": {name: optimizer.state_dict() for name, optimizer in optimizers.items()},
            "position": batches.position,
            "progress": vars(progress),
        }
        try:
            save(content, self.path)
        except DiskFull:
            raise
        except (OSError, RuntimeError) as error:  # torch reports a failed write as either
            raise InputError(
                f"{self.path} could not be written, probably because the disk is full ({error}). "
                "The last checkpoint is kept: free some space and run the same command again."
            ) from error

    def exists(self) -> bool:
        """Tell whether there is a checkpoint of this key, at `path` or renamed."""
        return self._aside(self.key).exists() or (self.path.exists() and load(self.path)["key"] == self.key)

    def restore(self, model: Sampler, optimizers: dict[str, Optimizer], batches: Batches) -> Progress:
        if self.path.exists() and (key := load(self.path)["key"]) != self.key:
            self.path.replace(self._aside(key))
        if not self.path.exists():
            if not self._aside(self.key).exists():
                return Progress()
            self._aside(self.key).replace(self.path)
        content = load(self.path)
        model.load_state_dict(content["model"])
        for name, state in content["optimizers"].items():
            optimizers[name].load_state_dict(state)
        batches.position = content["position"]
        return Progress(**content["progress"])

    def _aside(self, key: str) -> Path:
        return self.path.with_stem(f"{self.path.stem}-{key[:12]}")
