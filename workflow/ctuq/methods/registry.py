"""Every method that a study knows by name, and all that other code may ask about one.

The Snakefile imports this, so a method's class is named here and imported only in a job.
"""

from collections.abc import Mapping
from dataclasses import dataclass, make_dataclass, replace
from typing import Any, Literal

from ctuq.methods.options import (
    BinaryOptions,
    CRPSOptions,
    DeepEnsembleOptions,
    DiffusionOptions,
    DPSOptions,
    DropoutOptions,
    FBPConvNetOptions,
    PrimalDualOptions,
    QuantileOptions,
    TVOptions,
)

# The keys of a plug-in's settings that are for ctuq. All others are its class's arguments.
PLUGIN_KEYS = ("sampler", "enabled", "tracked_files", "gives", "learns")
# The method that every study has: filtered backprojection.
FBP = "fbp"
# The default of `ctuq reconstruct`. A fixed order, since a method picked by its test results would lose
# the guarantee.
PREFERRED = ("crps", "dps", "binary")
# The procedures for a method that gives one image, and so has no spread to scale by.
CONSTANT_WIDTH = ("additive", "lesion")

Kind = Literal["image", "samples", "intervals"]


@dataclass(frozen=True)
class MethodSpec:
    """What the study needs to know about a method without importing it.

    Attributes:
        title: Its name in figures and in the report.
        about: What it is, in a few words for the report.
        model: MODULE:CLASS of its `ctuq.Sampler`, or None for the FBP.
        options: A frozen dataclass of its class's arguments, such as `options(...)` makes.
        gives: One image; samples, from which come uncertainties and intervals; or intervals directly.
        seeded: Whether it is trained for each of `ensemble.seeds`. If not, it is trained once.
        version: Raise it when a change of code alters what a training gives. That retrains its models.
        sampling_options: The options that only sampling reads. Changing them retrains nothing.
        caveat: A sentence that the report puts beside its comparisons with other methods.
        learns: False if it has a model but no training.
        tuned: The option that, where it is null, is chosen on the validation patients in place of a training.
        batched: Whether slices are faster together. Its result for each must not depend on the others.
        exact_mean: Whether its mean is known in closed form, and so is not that of its draws.
    """

    title: str
    about: str
    model: str | None = None
    options: type | None = None
    gives: Kind = "samples"
    seeded: bool = True
    version: int = 1
    sampling_options: tuple[str, ...] = ()
    caveat: str = ""
    learns: bool = True
    tuned: str = ""
    batched: bool = False
    exact_mean: bool = False

    @property
    def samples(self) -> bool:
        return self.gives == "samples"

    @property
    def has_intervals(self) -> bool:
        """Tell whether it has intervals of its own. Otherwise a study gives it ones of constant width."""
        return self.gives != "image"

    def procedure(self, chosen: str) -> str:
        """Return the procedure that calibrates this method where rcps.procedure is `chosen`."""
        return chosen if self.has_intervals or chosen in CONSTANT_WIDTH else "additive"

    @property
    def trains(self) -> bool:
        return self.model is not None and self.learns


def options(**defaults: Any) -> type:
    """Return a dataclass of options whose types are those of `defaults`: numbers, switches or text."""
    fields = [(name, type(value), value) for name, value in defaults.items()]
    return make_dataclass("Options", fields, frozen=True)


_CLIPPED = "The CRPS samplers clip their samples to [0, 1], which helps in air. The paper's methods do not."
_BASELINES = "ctuq.methods.baselines."

METHODS = {
    FBP: MethodSpec("FBP", "filtered backprojection", gives="image"),
    "tv": MethodSpec(
        "TV",
        "least squares with a penalty on the total variation, solved by iteration and not learned",
        "ctuq.methods.total_variation:TotalVariation",
        TVOptions,
        gives="image",
        seeded=False,
        learns=False,
        tuned="weight",
        batched=True,
    ),
    "fbpconvnet": MethodSpec(
        "FBPConvNet",
        "a U-Net that gives one answer",
        "ctuq.methods.fbpconvnet:FBPConvNet",
        FBPConvNetOptions,
        gives="image",
        seeded=False,
    ),
    "dps": MethodSpec(
        "DPS",
        "deep posterior sampling, the conditional Wasserstein GAN that the paper uses. The paper leaves its "
        "details to another, and ours are second-hand",
        "ctuq.methods.dps:DPS",
        DPSOptions,
    ),
    "crps": MethodSpec(
        "CRPS",
        "a sampler with data-consistency steps, trained on a proper scoring rule; it is not in the sources",
        "ctuq.methods.crps.crps:CRPS",
        CRPSOptions,
        batched=True,
        sampling_options=("temperature", "last_move"),
        caveat=_CLIPPED,
    ),
    "crps_shared": MethodSpec(
        "Shared-trunk CRPS",
        "the cheap form of the CRPS sampler: one training, whose heads are the members",
        "ctuq.methods.crps.crps:CRPS",
        CRPSOptions,
        seeded=False,
        batched=True,
        sampling_options=("temperature", "last_move"),
        caveat=_CLIPPED,
    ),
    "binary": MethodSpec(
        "Binary",
        "a sampler for objects of one material, which refines the probability of that material at each "
        "pixel between data-consistency steps",
        "ctuq.methods.binary:Binary",
        BinaryOptions,
        sampling_options=("coherence_pixels",),
    ),
    "mc_dropout": MethodSpec(
        "MC dropout",
        "U-Nets that keep dropout on when they sample",
        f"{_BASELINES}mc_dropout:MCDropout",
        DropoutOptions,
    ),
    "deep_ensemble": MethodSpec(
        "Deep ensemble",
        "U-Nets that each give a mean and a variance for each pixel",
        f"{_BASELINES}deep_ensemble:DeepEnsemble",
        DeepEnsembleOptions,
        exact_mean=True,
    ),
    "quantile": MethodSpec(
        "Quantile regression",
        "U-Nets that give two quantiles of each pixel directly, averaged over the seeds",
        f"{_BASELINES}quantile:QuantileRegression",
        QuantileOptions,
        gives="intervals",
    ),
    "diffusion": MethodSpec(
        "Diffusion",
        "a diffusion sampler that is conditioned on the FBP, with data consistency at each step",
        f"{_BASELINES}conditional_diffusion:Diffusion",
        DiffusionOptions,
        seeded=False,
        sampling_options=("sampling_steps", "iterations", "draws"),
    ),
    "primal_dual": MethodSpec(
        "Learned primal-dual",
        "networks that update the rays and the image in turn and give two quantiles, averaged over the seeds",
        f"{_BASELINES}primal_dual:PrimalDual",
        PrimalDualOptions,
        gives="intervals",
        batched=True,
    ),
}


def method_spec(name: str, settings: Mapping[str, Any]) -> MethodSpec:
    """Return the spec of the method `name`. A `sampler` key in `settings` makes it a plug-in."""
    if "sampler" in settings:
        gives, learns = settings.get("gives", "samples"), settings.get("learns", True)
        about = f"a {'sampler' if gives == 'samples' else 'method'} named in the settings"
        return MethodSpec(name, about, settings["sampler"], gives=gives, seeded=learns, learns=learns)
    spec = METHODS[name]
    return replace(spec, learns=True) if spec.tuned and settings.get(spec.tuned) is None else spec


def draws_per_member(options: Mapping[str, Any], ensemble: Mapping[str, Any]) -> int:
    """Return the number of draws for each member. A slow built-in sampler has its own option `draws`."""
    return ensemble["samples"] if "sampler" in options else options.get("draws", ensemble["samples"])
