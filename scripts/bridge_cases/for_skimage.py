"""Cases for the measures of image quality that scikit-image has removed."""

import numpy as np
import skimage.measure

RELEASE = f"scikit-image {skimage.__version__}"
PACKAGES = {"skimage": skimage.__version__}


def pairs():
    random = np.random.RandomState(0)
    for shape in ((16, 18), (16, 18, 3)):
        both = random.uniform(0, 0.8, shape) + random.uniform(0, 0.2, (2, *shape))
        yield from (both, both.astype("float32"), both * 2 - 1)
        yield from ((both * 255).astype("uint8"), (both * 999 - 300).astype("int16"))


def case_errors():
    from skimage.measure.simple_metrics import compare_mse, compare_nrmse, compare_psnr

    results = []
    for true, test in pairs():
        results += [compare_mse(true, test), compare_psnr(true, test), compare_psnr(true, test, 9)]
        results += [compare_nrmse(true, test), compare_nrmse(true, test, "min-max")]
    return [float(result) for result in results]


def case_similarity():
    options = (
        {},
        {"data_range": 1, "win_size": 5},
        {"gaussian_weights": True, "use_sample_covariance": False, "sigma": 1.5},
        {"full": True, "gradient": True},
    )
    return [
        skimage.measure.compare_ssim(true, test, multichannel=true.ndim == 3, **given)
        for true, test in pairs()
        for given in options
    ]
