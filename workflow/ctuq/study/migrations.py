"""From what any released format stored to today's form. Nothing on disk is rewritten by reading it.

Format 2 added a probe to each calibration, and digests of the results to summary/facts.json. It decides
retraining by a method's version, where format 1 had digests of ctuq's code. Format 3 records what each
λ was set on, which earlier_scope.py works out for the earlier ones.
"""

import hashlib
import json
from typing import Any

from ctuq.methods.registry import METHODS

FORMAT = 3


def migrate_description(stored: dict[str, Any]) -> dict[str, Any]:
    """Of study.json. `format` stays as it is. Settings that are newer get their defaults from the schema."""
    if stored["format"] < 2:
        # What the preset held is not known, so all that the study had stands for it, but for its plug-ins.
        methods = {name: own for name, own in stored["settings"]["methods"].items() if "sampler" not in own}
        stored = stored | {"preset_settings": stored["settings"] | {"methods": methods}, "accepted_data": []}
    return stored


def migrate_receipt(name: str, stored: dict[str, Any]) -> dict[str, Any]:
    """Of the receipt of the job `name`. A rerun in part leaves receipts of several formats side by side."""
    if "reads" not in stored:
        return stored
    receipt = {key: stored[key] for key in ("code", "content", "inputs", "outputs")}
    receipt |= {"settings": stored["reads"], "accepted": stored.get("accepted", [])}
    if "train/" in name:
        method = name.rpartition("/")[2].rpartition("-")[0]
        plugin = "sampler_class" in stored["reads"]
        sampling = [] if plugin else [f"methods.{method}.{key}" for key in METHODS[method].sampling_options]
        receipt["settings"] = {key: value for key, value in stored["reads"].items() if key not in sampling}
        own = {file: digest for file, digest in stored["code"].items() if not file.startswith("ctuq/")}
        receipt["code"] = own | {f"the method {method}": "version 1"}
        terms = json.dumps([stored[key] for key in ("reads", "code", "content", "inputs")], sort_keys=True)
        receipt["checkpoint"] = stored.get("first_key") or hashlib.sha256(terms.encode()).hexdigest()
    return receipt
