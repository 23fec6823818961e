"""The same metrics from the libraries that the field uses."""

import numpy as np
import uncertainty_toolbox as toolbox
from skimage import metrics


def skimage_ssim(image, truth, data_range=1.0):
    return metrics.structural_similarity(
        image, truth, data_range=data_range, gaussian_weights=True, sigma=1.5, use_sample_covariance=False
    )


def toolbox_metrics(mean, std, truth):
    """Each metric by the toolbox's own function, vectorised where it offers that."""
    arrays = [np.ravel(values).astype(np.float64) for values in (mean, std, truth)]
    sweep = {"vectorized": True, "prop_type": "quantile"}
    return {
        "rmsce": toolbox.root_mean_squared_calibration_error(*arrays, **sweep),
        "mace": toolbox.mean_absolute_calibration_error(*arrays, **sweep),
        "ma": toolbox.miscalibration_area(*arrays, **sweep),
        "sharpness": toolbox.sharpness(arrays[1]),
        "nll": toolbox.nll_gaussian(*arrays),
        "crps": toolbox.crps_gaussian(*arrays),
        "cs": toolbox.check_score(*arrays),
        "is": toolbox.interval_score(*arrays),
        "mace_interval": toolbox.mean_absolute_calibration_error(*arrays, vectorized=True),
    }
