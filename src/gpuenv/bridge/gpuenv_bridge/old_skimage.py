"""The measures of image quality that scikit-image 0.18 removed, by way of their successors.

Those take their options by keyword alone, and some have other defaults.
"""

from typing import Any

import numpy as np
import skimage
from skimage import metrics
from skimage.util import dtype_limits

from .callers import release_of


def compare_mse(im1: Any, im2: Any) -> Any:
    """Return the mean squared difference of two images."""
    return metrics.mean_squared_error(im1, im2)


def compare_nrmse(im_true: Any, im_test: Any, norm_type: str = "Euclidean") -> Any:
    """Return the root of the mean squared difference, divided by a norm of the true image."""
    return metrics.normalized_root_mse(im_true, im_test, normalization=norm_type)


def compare_psnr(im_true: Any, im_test: Any, data_range: Any = None) -> Any:
    """Return the peak signal-to-noise ratio in decibels."""
    return metrics.peak_signal_noise_ratio(im_true, im_test, data_range=data_range)


def compare_ssim(
    X: Any,
    Y: Any,
    win_size: Any = None,
    gradient: bool = False,
    data_range: Any = None,
    multichannel: bool = False,
    gaussian_weights: bool = False,
    full: bool = False,
    **options: Any,
) -> Any:
    """Return the structural similarity of two images.

    As then, it is computed in double precision, and floating-point images range from -1 to 1.
    """
    if data_range is None:
        lowest, highest = dtype_limits(X, clip_negative=False)
        data_range = highest - lowest
    if multichannel:
        has_axis = release_of(skimage.__version__) >= (0, 19)
        options.update({"channel_axis": -1} if has_axis else {"multichannel": True})
    return metrics.structural_similarity(
        X.astype(np.float64),
        Y.astype(np.float64),
        win_size=win_size,
        gradient=gradient,
        data_range=data_range,
        gaussian_weights=gaussian_weights,
        full=full,
        **options,
    )
