"""The settings of the study's own methods; see config.yaml. The Snakefile imports this: no torch."""

from dataclasses import asdict, dataclass, field
from typing import Any

# Every slice is measured anew, and nothing is assumed of its range or of lungs.
_FOR_ANY_OBJECT = {"varied_acquisition": 1, "varied_texture": 0, "robust": False, "last_move": 0}


def _check(options: Any, may_be_zero: set[str]) -> None:
    for name, value in asdict(options).items():
        if value is None or isinstance(value, bool):
            continue
        least = min(value, default=0) if isinstance(value, list) else value
        if not (least > 0 or (least == 0 and name in may_be_zero)):
            allowed = "0 or more" if name in may_be_zero else "above 0"
            raise ValueError(f"{name} must be {allowed}, not {value}")


def _check_loss(options: Any) -> None:
    for name in ("dropout", "alpha"):
        if getattr(options, name, 0) >= 1:
            raise ValueError(f"{name} must be below 1, not {getattr(options, name)}")
    if getattr(options, "power", 1) < 1:
        raise ValueError("power must be 1 or more")


class _OfAUNet:
    widths: list[int]
    patch: int

    @property
    def stride(self) -> int:
        """The side of an image must be a multiple of this."""
        return self.patch << len(self.widths) - 1


@dataclass(frozen=True)
class FBPConvNetOptions(_OfAUNet):
    widths: list[int]
    patch: int
    epochs: float
    steps: int | None
    batch_size: int
    crop: int | None
    learning_rate: float
    weight_decay: float
    decay_rate: bool
    zero_start: bool

    def __post_init__(self) -> None:
        _check(self, {"weight_decay"})


@dataclass(frozen=True)
class DPSOptions:
    widths: list[int]
    critic_widths: list[int]
    patch: int
    latents: int
    batch_norm: bool
    epochs: float
    steps: int | None
    batch_size: int
    crop: int | None
    learning_rate: float
    critic_learning_rate: float | None
    weight_decay: float
    critic_steps: int
    gradient_penalty: float
    drift_penalty: float
    warm_steps: int
    warm_learning_rate: float
    averaging: float
    anchor: float
    centre_critic: bool

    def __post_init__(self) -> None:
        aids = {"warm_steps", "averaging", "anchor"}
        _check(self, {"weight_decay", "gradient_penalty", "drift_penalty", *aids})
        if self.averaging >= 1:
            raise ValueError(f"averaging must be below 1, not {self.averaging}")

    @property
    def stride(self) -> int:
        return self.patch << max(len(self.widths), len(self.critic_widths)) - 1


@dataclass(frozen=True)
class CRPSOptions:
    widths: list[int]
    patch: int
    latents: int
    heads: int
    stage_steps: list[int]
    iterations: int
    batch_size: int
    crop: int | None
    learning_rate: float
    weight_decay: float
    region_weight: float
    varied_texture: float
    temperature: float
    pool_slices: int
    pool_steps: int
    # These default to what a study without them had.
    gradient_input: bool = False
    robust: bool = False
    last_move: float = 0.0
    muon: float = 0.0
    varied_acquisition: float = 0.0
    any_object: bool = False

    def __post_init__(self) -> None:
        shares = ("varied_texture", "varied_acquisition")
        _check(self, {"iterations", "weight_decay", "region_weight", "last_move", "muon", *shares})
        for name in shares:
            if getattr(self, name) > 1:
                raise ValueError(f"{name} is a share, so at most 1, not {getattr(self, name)}")
        for name, needed in _FOR_ANY_OBJECT.items() if self.any_object else ():
            if getattr(self, name) != needed:
                raise ValueError(f"with any_object, {name} must be {str(needed).lower()}")
        if self.batch_size < self.heads:
            raise ValueError(f"batch_size must be at least heads, {self.heads}, not {self.batch_size}")

    @property
    def stride(self) -> int:
        # The coarsest latents and the largest scored regions set a least stride of their own.
        return self.patch << max(len(self.widths) - 1, 2 if self.patch % 2 == 0 else 3)


@dataclass(frozen=True)
class TVOptions:
    weight: float | None = None
    iterations: int = 2000
    tolerance: float = 2e-6
    highest: float = 1.0
    withheld_views: bool = False

    def __post_init__(self) -> None:
        _check(self, {"tolerance"})


@dataclass(frozen=True)
class BaselineOptions(_OfAUNet):
    widths: list[int] = field(default_factory=lambda: [64, 96, 128, 192])
    patch: int = 1
    steps: int = 80_000
    batch_size: int = 15
    crop: int | None = 128
    learning_rate: float = 1e-3
    weight_decay: float = 0.01
    muon: float = 0.0

    def __post_init__(self) -> None:
        _check(self, {"weight_decay", "muon", "beta", "iterations"})
        _check_loss(self)


@dataclass(frozen=True)
class DropoutOptions(BaselineOptions):
    dropout: float = 0.1
    power: float = 1.0


@dataclass(frozen=True)
class DeepEnsembleOptions(BaselineOptions):
    beta: float = 0.5


@dataclass(frozen=True)
class QuantileOptions(BaselineOptions):
    alpha: float = 0.1
    power: float = 1.0


@dataclass(frozen=True)
class PrimalDualOptions(_OfAUNet):
    widths: list[int] = field(default_factory=lambda: [64, 96, 128, 192])
    patch: int = 1
    dual_width: int = 32
    stage_steps: list[int] = field(default_factory=lambda: [15_000, *[5000] * 6, 15_000])
    batch_size: int = 15
    crop: int | None = 128
    joint_steps: int = 10_000
    joint_batch_size: int = 1
    learning_rate: float = 1e-3
    weight_decay: float = 0.01
    muon: float = 0.0
    alpha: float = 0.1
    power: float = 1.0
    pool_slices: int = 1024
    pool_steps: int = 1000

    def __post_init__(self) -> None:
        _check(self, {"weight_decay", "muon", "stage_steps", "joint_steps"})
        _check_loss(self)
        if not (self.stage_steps and (all(self.stage_steps) or self.joint_steps)):
            raise ValueError(
                "stage_steps needs a number for each stage, which may be 0 only with joint_steps"
            )


@dataclass(frozen=True)
class DiffusionOptions(BaselineOptions):
    steps: int = 400_000
    most_noise: float = 0.2
    least_noise: float = 0.002
    sampling_steps: int = 20
    iterations: int = 8
    draws: int = 128


@dataclass(frozen=True)
class BinaryOptions(_OfAUNet):
    widths: list[int] = field(default_factory=lambda: [32, 48, 64])
    patch: int = 2
    material: float = 0.66
    rounds: int = 8
    iterations: int = 8
    systematic_errors: float = 1.0
    steps: int = 1000
    batch_size: int = 8
    learning_rate: float = 2e-3
    weight_decay: float = 0.01
    coherence_pixels: float = 3.0

    def __post_init__(self) -> None:
        _check(self, {"weight_decay", "systematic_errors"})
        if self.material > 1:
            raise ValueError(f"material is a value on the [0, 1] scale, so at most 1, not {self.material}")
