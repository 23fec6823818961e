"""The unit of a run's results: the study's, unless no pitch ties the sinograms' attenuation to a length."""

from dataclasses import replace

import numpy as np

from ctuq.data.inputs import Inputs
from ctuq.data.sinograms.measured import MeasuredScan
from ctuq.domains.domain import Domain, Window
from ctuq.errors import InputError
from ctuq.io.vocabulary import PER_PIXEL

_PREVIEW_SIZE, _BRIGHTEST_PERCENTILE = 64, 99.5


def output_domain(inputs: Inputs) -> Domain:
    """Return the study's domain, or for sinograms without a pitch the same in attenuation per pixel."""
    domain = inputs.target.domain
    scans = {file: one.scan for file, one in inputs.sinograms.items() if one.scan and not one.has_spacing}
    if not scans:
        return domain
    (first, scan), *_ = scans.items()
    high = _at_one(scan)
    alike = {file for file, one in scans.items() if np.isclose(_at_one(one), high)}
    if others := [file for file in (*inputs.scans["file"], *inputs.sinograms) if file not in alike]:
        raise InputError(
            f"{first} states no pitch, so its values are attenuation per pixel, and on another scale than "
            f"those of {others[0]}. State its pitch, or reconstruct the two in separate runs."
        )
    previews = [np.percentile(scan.fbp(one, _PREVIEW_SIZE), _BRIGHTEST_PERCENTILE) for one in scan.sample]
    brightest = max(float(max(previews, default=1)), 0.01) * high
    windows = Window("Object", 0, 1.2 * brightest), Window("Full", 0, max(high, 2 * brightest))
    return replace(
        domain,
        unit="/pixel",
        low=0.0,
        high=high,
        water=None,
        windows=dict.fromkeys(domain.windows, windows[0]),
        viewer_windows=windows,
        vocabulary=replace(domain.vocabulary, ending=PER_PIXEL),
        orientation="",
        lesions=None,
    )


def _at_one(scan: MeasuredScan) -> float:
    """Return what a detector pixel's length of the value 1, on the [0, 1] scale, attenuates."""
    return scan.geometry.axis_bin_mm / scan.gain
