"""The type of every setting. Their values and meanings are in config.yaml, so there are no defaults here."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    model_validator,
)
from pydantic.dataclasses import dataclass

from ctuq.layout import trained_seeds
from ctuq.metrics.quantiles import order_statistics
from ctuq.models.options import CRPSOptions, DPSOptions, FBPConvNetOptions
from ctuq.tomo.materials import MATERIALS

STRICT = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


def _distinct(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("it lists a value twice")
    return values


def _known_material(name: str) -> str:
    if name not in MATERIALS:
        raise ValueError(f"it should be one of {', '.join(MATERIALS)}")
    return name


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Distinct = AfterValidator(_distinct)
Share = Annotated[float, Field(gt=0, lt=1)]
Side = Annotated[int, Field(ge=16, le=1024)]
Procedure = Annotated[Literal["additive", "scaled", "krcps", "tissue", "entrywise"], AnyCase]


class Section(BaseModel):
    model_config = STRICT


class Patients(Section):
    validation: PositiveInt
    calibration: PositiveInt
    test: PositiveInt


class Phantoms(Section):
    patients: PositiveInt
    slices: PositiveInt
    size: Side


class Data(Section):
    source: Annotated[Literal["luna16", "phantoms"], AnyCase]
    path: str | None
    splits: str | None
    size: Side
    patients: Patients
    slices_per_patient: PositiveInt | None
    train_slices: PositiveInt | None
    phantoms: Phantoms


class Download(Section):
    folder: str | None
    archives: PositiveInt
    base_url: Annotated[str, StringConstraints(pattern=r"^https?://")] | None
    catalogue: str | None
    attempts: PositiveInt


class Scan(Section):
    kind: Annotated[Literal["ct", "denoising"], AnyCase]
    views: Annotated[int, Field(ge=2, le=2048)]
    arc_degrees: Annotated[float, Field(gt=0, le=360)]
    snr_db: Annotated[float, Field(ge=-20, le=120)]


class Ensemble(Section):
    seeds: Annotated[list[NonNegativeInt], Field(min_length=1), Distinct]
    samples: Annotated[int, Field(ge=2)]
    eps: PositiveFloat
    alpha: Share


@dataclass(frozen=True, config=STRICT)
class FBPConvNet(FBPConvNetOptions):
    enabled: bool


@dataclass(frozen=True, config=STRICT)
class DPS(DPSOptions):
    enabled: bool


@dataclass(frozen=True, config=STRICT)
class CRPS(CRPSOptions):
    enabled: bool


class Plugin(Section):
    """A user's sampler. All its other keys go to the class's constructor."""

    model_config = ConfigDict(extra="allow")
    sampler: Annotated[str, StringConstraints(pattern=r"^.+:\w+$")]
    enabled: bool = True


class Methods(Section):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Plugin]
    fbpconvnet: FBPConvNet
    dps: DPS
    crps: CRPS
    crps_shared: CRPS

    def enabled(self) -> dict[str, FBPConvNet | DPS | CRPS | Plugin]:
        return {name: method for name, method in self if method.enabled}


class Rcps(Section):
    epsilon: Share
    delta: Share
    bound: Annotated[Literal["hoeffding", "hb", "wsr"], AnyCase]
    procedure: Procedure
    procedures: Annotated[list[Procedure], Field(min_length=1), Distinct]
    groups: Annotated[int, Field(ge=1, le=64)]
    blocks: Annotated[int, Field(ge=1, le=64)]


class Metal(Section):
    material: Annotated[str, AnyCase, AfterValidator(_known_material)]
    diameter_mm: PositiveFloat
    separation_mm: Annotated[float, Field(ge=0)]
    offset_mm: tuple[float, float]
    photons: Annotated[float, Field(ge=1, le=1e15)]
    kvp: Annotated[float, Field(ge=80, le=150)]


class Lesion(Section):
    diameter_mm: PositiveFloat
    contrast_hu: float


class Shift(Section):
    kinds: Annotated[list[Annotated[Literal["metal", "lesion", "noise", "views"], AnyCase]], Distinct]
    false_alarm: Share
    noise_factor: PositiveFloat
    metal: Metal
    lesion: Lesion


class Need(Section):
    mem_mb: PositiveInt
    minutes: PositiveInt


class Resources(Section):
    small: Need
    download: Need
    data: Need
    train: Need
    infer: Need
    evaluate: Need


class Compute(Section):
    data_jobs: PositiveInt
    inference_jobs: PositiveInt
    threads: PositiveInt
    batch_slices: PositiveInt
    batch_draws: PositiveInt
    checkpoint_minutes: Annotated[float, Field(ge=0)]
    validations: PositiveInt
    mixed_precision: bool
    compile: bool
    require_gpu: bool
    check_disk: bool
    resources: Resources


class Cluster(Section):
    account: str | None
    cpu_partition: str | None
    gpu_partition: str | None
    gpus: Annotated[int, Field(ge=0, le=1)]


class Settings(Section):
    seed: NonNegativeInt
    data: Data
    download: Download
    scan: Scan
    ensemble: Ensemble
    methods: Methods
    rcps: Rcps
    shift: Shift
    compute: Compute
    cluster: Cluster

    @property
    def samplers(self) -> list[str]:
        return [name for name in self.methods.enabled() if name != "fbpconvnet"]

    @property
    def shifts(self) -> list[str]:
        """A denoising study has no views to halve."""
        return [kind for kind in self.shift.kinds if kind != "views" or self.scan.kind == "ct"]

    def seeds(self, method: str) -> list[int]:
        """The seeds that `method` is trained with."""
        return trained_seeds(method, self.ensemble.seeds)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not self.samplers:
            raise ValueError("no sampler is enabled. Set methods.dps.enabled, or another's, to true")
        if self.rcps.procedure not in self.rcps.procedures:
            raise ValueError(f"rcps.procedure is {self.rcps.procedure}, which rcps.procedures does not list")
        for name, method in self.methods.enabled().items():
            if not isinstance(method, Plugin):
                self._check_sides(name, method)
            if name in self.samplers:
                self._check_samples(
                    name, len(self.seeds(name)) * (method.heads if isinstance(method, CRPS) else 1)
                )
        return self

    def _check_sides(self, name: str, method: FBPConvNet | DPS | CRPS) -> None:
        for key, side in {"data.size": self.data.size, f"methods.{name}.crop": method.crop}.items():
            if side is not None and side % method.stride:
                raise ValueError(
                    f"{key} is {side}, but the levels of {name} need a multiple of {method.stride}"
                )

    def _check_samples(self, name: str, members: int) -> None:
        try:
            order_statistics(members * self.ensemble.samples, self.ensemble.alpha)
        except ValueError as error:
            raise ValueError(
                f"{name} has {members} × {self.ensemble.samples} samples: raise ensemble.samples or "
                f"ensemble.alpha. {str(error).rstrip('.')}"
            ) from error
