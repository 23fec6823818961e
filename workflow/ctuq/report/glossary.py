"""What the report and the figures call things, and what the headings of the report's tables mean.

Braces in these texts stand for the domain's `nouns`. The Snakefile reads this, so it imports nothing heavy.
"""

import re
from collections.abc import Iterable

from ctuq.domains.domain import Domain

PROCEDURES = {"raw": "Raw quantiles", "additive": "Additive", "scaled": "Scaled", "krcps": "K-RCPS variant"}
PROCEDURES |= {"tissue": "By {tissue}", "entrywise": "Entrywise", "lesion": "For {lesion}s"}
BOUNDS = {"hoeffding": "Hoeffding", "hb": "Hoeffding–Bentkus", "wsr": "WSR", "crc": "CRC (in expectation)"}
ABOUT_BOUNDS = {
    "hoeffding": "Hoeffding's inequality, which is simple but needs many {subject}s",
    "hb": "the tighter of Hoeffding's and Bentkus's inequalities",
    "wsr": "the betting bound of Waudby-Smith and Ramdas (WSR), which gains where {subject}s fare alike",
    "crc": "conformal risk control (CRC), which holds on average over calibration sets and has no δ",
}
SHIFTS = {"metal": "Metal", "lesion": "Lesion", "noise": "More noise", "views": "Fewer views"}
NODULES = {"solid": "Solid", "ground_glass": "Ground-glass", "annotated": "Annotated"}
QUANTITIES = {
    "mean_hu": "A nodule's mean (HU)",
    "diameter_mm": "A nodule's diameter (mm)",
    "share_under_minus_950_hu": "The lungs' share under −950 HU",
    "volume_mm3": "A nodule's volume (mm³)",
    "volume_mean_hu": "Its mean over all slices (HU)",
}

_LOWER, _HIGHER = " Lower is better.", " Higher is better."
_SSIM = "Structural similarity between the reconstruction and the truth: 1 if they are the same."
_MACE = "Mean absolute calibration error: how far the stated probabilities are from how often they come true."
_AVERAGED = "averaged over {subject}s"
_RISK = f"The share of all pixels, air included, whose true value lies outside their interval, {_AVERAGED}."
_WIDTH = "The mean length of the calibrated intervals. At the same risk, narrower is better."
_AUROC = "The chance that a {} slice looks more doubtful than a clean one: 1 is perfect, 0.5 a coin toss."
_RATIO = "How many times larger the uncertainty is near {} than in the clean slice."
_CONTRAST = "How much of a nodule's brightness above its surroundings the reconstruction keeps."
_IN_NODULES = "The share of the pixels in inserted nodules whose true value lies outside their interval, "
_AWAY = "The root-mean-square error in the {body}, away from"

# By heading, without its unit. Headings that need no explanation have "".
_TERMS = {
    **dict.fromkeys(["Method", "File", "Reason", "Files or slices", "Count", "Size", "Jobs"], ""),
    "Source": "Whether the row was measured in this run, or comes from elsewhere.",
    "Member": "One of the separately trained networks, named by its seed. The ensemble is all of them.",
    "Difference": "The first method's value minus the second's, with its range in brackets.",
    "SSIM": _SSIM,
    "SSIM-Pred": f"{_SSIM} A sampler's reconstruction is the mean of its samples.",
    "SSIM-Min": "The SSIM of a slice's worst single sample.",
    "SSIM-Max": "The SSIM of a slice's best single sample.",
    "SSIM-Avg": "The mean SSIM of single samples.",
    "PSNR": "Peak signal-to-noise ratio: the squared error on a logarithmic scale." + _HIGHER,
    "RMSE": "The root-mean-square error of the reconstruction." + _LOWER,
    "{Body} RMSE": "The root-mean-square error of the reconstruction within the {body}." + _LOWER,
    "Mean": "How far the reconstruction is from explaining the measurement, in units of the noise.",
    "Single samples": "The same for single samples.",
    "MACE": _MACE + _LOWER,
    "{Body} MACE": _MACE + " Only pixels in the {body} count." + _LOWER,
    "MACE, intervals": "The same, for central intervals in place of quantiles.",
    "RMSCE": "Root-mean-square calibration error: like MACE, with more weight on large gaps." + _LOWER,
    "MA": "Miscalibration area: between the calibration curve and its ideal." + _LOWER,
    "Sharpness": "The typical stated standard deviation. Small is good only if calibration is good too.",
    "NLL": "Negative log-likelihood of the truth. It punishes being sure and wrong most of all." + _LOWER,
    "CRPS score": "Continuous ranked probability score: the absolute error, extended to a distribution. "
    "The sampler named CRPS is trained on it." + _LOWER,
    "CS": "Check score: the error of the stated quantiles." + _LOWER,
    "IS": "Interval score: an interval's width, plus a penalty where it misses." + _LOWER,
    "Error ratio": "One sample's squared error over that of the samples' mean.",
    "Ideal ratio": "What a sampler with the right spread would have.",
    "Spread over ideal": "1 if the samples differ as much as they err, and less if they are too sure.",
    "Collapsed": "Whether the samples are all but the same.",
    "Shift": "A change to the test slices that training never showed.",
    "Uncertainty": "Aleatoric is what the measurement cannot tell, epistemic how far the members disagree, "
    "and predictive both.",
    "Ratio": _RATIO.format("the change"),
    "Metal ratio": _RATIO.format("metal implants"),
    "AUROC": _AUROC.format("changed"),
    "Metal AUROC": _AUROC.format("metal-bearing") + " It goes by the epistemic spread.",
    "AUROC for metal": _AUROC.format("metal-bearing")
    + " It goes by the epistemic spread, or by the predictive one of a method that has none.",
    "Flagged": "The share of the changed slices that are sent for review.",
    "Clean flagged": "The share of the unchanged ones that are: the false alarms.",
    "Missed nearby": "The same within 8 pixels of the change.",
    "RMSE away": f"{_AWAY} the change.{_LOWER}",
    "RMSE with metal": f"{_AWAY} metal implants that training never showed.{_LOWER}",
    **dict.fromkeys(["Test risk", "Risk", "Missed", "Pixels missed"], _RISK),
    "Risk before": f"{_RISK} This is for the raw intervals.",
    "Risk after": "The share that the calibrated intervals miss.",
    "Width": _WIDTH,
    "Guaranteed width": f"{_WIDTH} Their guarantee is the one at the top of this page.",
    "Additive width": "The width if every end moves by the same amount, as in the slides. That guarantees "
    "nothing inside nodules.",
    "{Body} risk": "The share of the pixels within the {body} that the intervals miss, " + f"{_AVERAGED}.",
    **dict.fromkeys(["In {body}", "{Body} width"], "The intervals' mean width within the {body} alone."),
    "Worst block": "The share missed in the square of the image where most is missed.",
    "Nodules": f"{_IN_NODULES}{_AVERAGED}, as the guarantee is.",
    "Diameter held": f"How often the interval for a nodule's diameter holds the true one, {_AVERAGED}.",
    "Pixels": "Those among which the misses are counted.",
    "Divisions": "How many had enough calibration {subject}s for the bound. The others are left out.",
    "Mean risk": "The test risk, averaged over the divisions.",
    "5th percentile": "The test risk is lower than this in one division of twenty.",
    "95th percentile": "It is higher than this in one of twenty.",
    "Highest": "That of the worst division.",
    "Above ε": "The share of the divisions whose test risk exceeds the limit.",
    "δ": "The chance that the guarantee may fail.",
    "Missed per nodule": _IN_NODULES
    + "averaged over nodules. So small ones weigh more than in the guarantee.",
    "Recalibrated: missed": "The share missed if the spread is only scaled, with no guarantee.",
    "Recalibrated: width": "The width of those intervals.",
    "Procedure": "How the raw intervals are stretched.",
    "Bound": "The inequality that turns the calibration {subject}s' miss rate into a guarantee for new ones.",
    "Status": "Whether the calibration {subject}s are enough for that guarantee.",
    "{Subject}s": "How many set λ.",
    "λ": "How far calibration moves each end of an interval outward: a distance for the additive procedure, "
    "and a multiple of the pixel's spread for those that scale.",
    "λ from": "The discs on which the intervals were calibrated.",
    "Judged on": "The discs on which their misses were counted.",
    "Kind": "Solid nodules are as dense as soft tissue. Ground-glass ones are a faint haze.",
    **dict.fromkeys(["Contrast kept", "Nodule contrast"], _CONTRAST),
    "Bias": "The nodule's mean value in the reconstruction, minus that in the truth.",
    "Mean held": "How often the interval for a nodule's mean value holds the true one.",
    "Volume bias": "The median of the measured volume over the inserted one, less 1.",
    "Volume held": "How often the interval for a nodule's volume holds the one that was inserted.",
    "Relative width": "The median width of that interval, over the inserted volume.",
    "In the mean": "Spots like a nodule that the truth lacks, for each slice of the reconstruction.",
    "In a sample": "The same in a single sample.",
    "Quantity": "What is measured in a region.",
    "Held before": "How often the samples' own interval holds the true value.",
    "Held after": "How often the calibrated one does.",
    "Width before": "The median width of the samples' own interval.",
    "Width after": "That of the calibrated one.",
    "Trainings": "How many networks were trained apart.",
    "Parameters": "The numbers that training sets.",
    "Steps": "Updates of those numbers.",
    **dict.fromkeys(["Seconds", "Training"], "Wall-clock time, summed over the jobs."),
    "Time a slice": "Rough wall-clock time to reconstruct one, with all its samples and their statistics, "
    "and with the jobs' start-up. For the FBP it is only that.",
    "Step": "A stage of the workflow, which runs as one or more jobs.",
    "Longest job": "The time of its slowest job.",
    "Peak memory": "Of its largest job.",
    "MCC": "Matthews correlation between the segmentation and the true mask: 1 is perfect, 0 is chance.",
    "All": "The mean over all discs. Each column before it has those whose views span that arc.",
}
# Where a table's column means something else.
_IN_TABLE = {
    ("nodules", "Missed"): "The share of a nodule's pixels whose true value lies outside their interval.",
    ("nodules", "Width"): "The median width of that interval.",
    ("divisions", "Bound"): "The inequality behind the guarantee for these pixels, if they have one.",
    ("quantities", "λ"): "By how many standard deviations calibration moves each end outward.",
    ("overview", "AUROC"): "The chance that a wrongly segmented pixel has a larger spread than a right one.",
}


def nouns(domain: Domain) -> dict[str, str]:
    """Return the words that the report takes from the domain. `Subject` is `subject` with a capital."""
    words = {"subject": domain.subject, "body": domain.body}
    words |= {name: domain.vocabulary.label(name) for name in ("tissue", "lesion")}
    words |= {name.capitalize(): word.capitalize() for name, word in words.items()}
    return words | {"unit": domain.unit}


def region_titles(domain: Domain) -> dict[str, str]:
    """Return what the regions of the table `divisions` are called."""
    return {"image": "Whole image", "body": domain.body.capitalize(), "nodules": "Nodules"}


def explain(table: str, headings: Iterable[str], domain: Domain) -> dict[str, str]:
    """Return what each of the `headings` of the report's `table` means. Plain ones are left out."""
    words, meanings = nouns(domain), {}
    terms = {term.format_map(words): meaning.format_map(words) for term, meaning in _TERMS.items()}
    terms |= dict.fromkeys(domain.regions.values(), "The share missed among the pixels of this kind.")
    for heading in headings:
        term = re.sub(r" \(.*\)$", "", heading)
        if not term.endswith("°") and (meaning := _IN_TABLE.get((table, term)) or terms[term]):
            meanings[heading] = meaning
    return meanings
