"""The same metrics from the libraries that the field uses."""

from skimage import metrics


def skimage_ssim(image, truth, data_range=1.0):
    return metrics.structural_similarity(
        image, truth, data_range=data_range, gaussian_weights=True, sigma=1.5, use_sample_covariance=False
    )
