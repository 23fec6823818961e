"""The version of each step. A finished job runs again when its version rises, not when its code is edited.

Raise a step's version when a change alters the files that it writes, wherever in ctuq that change is. A
training follows its method's version in methods/registry.py instead, and inference follows both.
tests/workflow/test_versions.py notices a version that was forgotten.
"""

from ctuq.methods.registry import method_spec
from ctuq.study.code import plugin_code
from ctuq.study.settings.schema import Settings

STEP_VERSIONS = {
    "download": 1,
    "generate": 1,
    "index": 1,
    "split": 1,
    "extract": 2,
    "export": 1,
    "simulate": 1,
    "shift": 1,
    "insert": 1,
    "slabs": 1,
    "annotate": 1,
    "load": 1,
    "infer": 1,
    "score": 2,
    "calibrate": 2,
    "detect": 2,
    "describe": 1,
    "nodules": 1,
    "segment": 1,
    "rank": 2,
    "check": 1,
    "divide": 2,
    "tabulate": 1,
    "summarise": 1,
    "typeset": 2,
    "draw": 1,
    "report": 2,
}
# The steps that run a method's own code.
METHOD_STEPS = ("train", "infer")


def code_versions(step: str, method: str, settings: Settings) -> dict[str, str]:
    """Return the `code` of a job's receipt: its versions, and the digests of a plug-in's files."""
    code = {}
    if step != "train":
        code[f"the step {step}"] = f"version {STEP_VERSIONS[step]}"
    if step in METHOD_STEPS:
        options = settings.options(method)
        code |= plugin_code(method, options)
        code[f"the method {method}"] = f"version {method_spec(method, options).version}"
    return code
