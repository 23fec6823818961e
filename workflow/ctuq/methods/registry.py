"""Every method that a study knows by name, and all that other code may ask about one.

The Snakefile imports this, so a method's class is named here and imported only in a job.
"""

from collections.abc import Mapping
from dataclasses import dataclass, make_dataclass
from typing import Any

from ctuq.methods.options import BinaryOptions, CRPSOptions, DPSOptions, FBPConvNetOptions, TVOptions

# The keys of a plug-in's settings that are for ctuq. All others are its class's arguments.
PLUGIN_KEYS = ("sampler", "enabled", "tracked_files")
# The method that every study has: the operator's own first estimate.
FIRST_ESTIMATE = "fbp"
# The default of `ctuq reconstruct`. A fixed order, since a method picked by its test results would lose
# the guarantee.
PREFERRED = ("crps", "dps", "binary")


@dataclass(frozen=True)
class MethodSpec:
    """What the study needs to know about a method without importing it.

    Attributes:
        title: Its name in figures and in the report.
        about: What it is, in a few words for the report.
        model: MODULE:CLASS of its `ctuq.Sampler`, or None for the operator's own first estimate.
        options: A frozen dataclass of its class's arguments, such as `options(...)` makes.
        samples: Whether it draws samples, and so gets uncertainties and intervals. If not: one image.
        seeded: Whether it is trained for each of `ensemble.seeds`. If not, it is trained once.
        version: Raise it when a change of code alters what a training gives. That retrains its models.
        sampling_options: The options that only sampling reads. Changing them retrains nothing.
        caveat: A sentence that the report puts beside its comparisons with other methods.
        learns: False for a `Solver`, which has a model but no training.
    """

    title: str
    about: str
    model: str | None = None
    options: type | None = None
    samples: bool = True
    seeded: bool = True
    version: int = 1
    sampling_options: tuple[str, ...] = ()
    caveat: str = ""
    learns: bool = True

    @property
    def trains(self) -> bool:
        return self.model is not None and self.learns


def options(**defaults: Any) -> type:
    """A dataclass of options whose types are those of their `defaults`: numbers, switches or text."""
    fields = [(name, type(value), value) for name, value in defaults.items()]
    return make_dataclass("Options", fields, frozen=True)


_CUT = "The CRPS samplers cut their samples to [0, 1], which helps them in air. The paper's methods do not."

METHODS = {
    FIRST_ESTIMATE: MethodSpec("FBP", "filtered backprojection", samples=False),
    "tv": MethodSpec(
        "TV",
        "least squares with a penalty on the total variation, solved by iteration and not learned",
        "ctuq.methods.total_variation:TotalVariation",
        TVOptions,
        samples=False,
        learns=False,
    ),
    "fbpconvnet": MethodSpec(
        "FBPConvNet",
        "a U-Net that gives one answer",
        "ctuq.methods.fbpconvnet:FBPConvNet",
        FBPConvNetOptions,
        samples=False,
        seeded=False,
    ),
    "dps": MethodSpec(
        "DPS",
        "deep posterior sampling, the conditional Wasserstein GAN that the paper uses. The paper leaves its "
        "details to another, and ours are second-hand",
        "ctuq.methods.dps.dps:DPS",
        DPSOptions,
    ),
    "crps": MethodSpec(
        "CRPS",
        "a sampler that is trained on a proper score and also reads the measurement; "
        "it is not in the sources",
        "ctuq.methods.crps.crps:CRPS",
        CRPSOptions,
        sampling_options=("temperature", "last_move"),
        caveat=_CUT,
    ),
    "crps_shared": MethodSpec(
        "Shared-trunk CRPS",
        "the cheap form of the CRPS sampler: one training, whose heads are the members",
        "ctuq.methods.crps.crps:CRPS",
        CRPSOptions,
        seeded=False,
        sampling_options=("temperature", "last_move"),
        caveat=_CUT,
    ),
    "binary": MethodSpec(
        "Binary",
        "a sampler for objects of one material, which refines the odds of that material at each pixel in "
        "rounds against the sinogram",
        "ctuq.methods.binary.binary:Binary",
        BinaryOptions,
        sampling_options=("coherence_pixels",),
    ),
}


def method_spec(name: str, settings: Mapping[str, Any]) -> MethodSpec:
    """Of the method `name` with these `settings`. A `sampler` key makes it a plug-in, whatever its name."""
    if "sampler" in settings:
        return MethodSpec(name, "a sampler named in the settings", settings["sampler"])
    return METHODS[name]
