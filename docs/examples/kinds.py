"""A method of each kind that needs no training: one image, intervals, and samples."""

from torch.nn import functional as F

from ctuq import ImageMethod, IntervalMethod, Sampler, Untrained


def blurred(images):
    return F.avg_pool2d(images, 3, stride=1, padding=1, count_include_pad=False)


class Blur(ImageMethod, Untrained):
    def reconstruct(self, measurement):
        return blurred(measurement.fbp).clamp(0, 1)


class Range(IntervalMethod, Untrained):
    """From the least to the greatest value of the FBP around each pixel."""

    def intervals(self, measurement):
        fbp = measurement.fbp.clamp(0, 1)
        return -F.max_pool2d(-fbp, 3, 1, 1), blurred(fbp), F.max_pool2d(fbp, 3, 1, 1)


class Jitter(Untrained, Sampler):
    """Noise as large as what the blur takes away."""

    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def draw(self, condition, latents):
        (fbp,) = condition
        return blurred(fbp) + self.gain * (fbp - blurred(fbp)) * latents.normal(*fbp.shape[1:])
