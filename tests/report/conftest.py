import pytest

from tests.report.synthetic import make_study

VARIANTS = {
    "whole": {},
    "sparse": {
        "samplers": ["my_sampler"],
        "plugins": ["my_sampler"],
        "fbpconvnet": False,
        "seeds": [7],
        "shifts": ["noise"],
        "calibration": 4,
        "collapsed": True,
        "layer": {"scan": {"kind": "denoising"}},
    },
    "no_sampler": {"samplers": [], "shifts": []},
}


@pytest.fixture(scope="session")
def studies(tmp_path_factory):
    return {name: make_study(tmp_path_factory.mktemp(name), **options) for name, options in VARIANTS.items()}
