"""What the rules need to know: the study's methods and sets, and each job's order and resources."""

import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ctuq.config.sources import flatten
from ctuq.launch.code import Code
from ctuq.launch.request import Request
from ctuq.launch.scans import Scans
from ctuq.layout import PACKAGE, model_folder
from ctuq.models.registry import locate
from ctuq.receipts import Order
from ctuq.storage import file_digest

# The command of every rule. `exec` lets the scheduler's signals reach the step.
STEP = f"exec {shlex.quote(sys.executable)} -P -m ctuq.steps {{params.order:q}}"


class Plan:
    def __init__(self, request: Request) -> None:
        self.request, self.settings, self.redraw = request, request.settings, request.redraw
        self.scans = Scans(self.settings, request.study)
        self.code = Code(request.study / ".snakemake" / "code.json")
        self.methods = ["fbp", *self.settings.methods.enabled()]
        self.samplers, self.shifts = self.settings.samplers, self.settings.shifts
        self.data_parts = range(self.settings.compute.data_jobs)
        self.inference_parts = range(self.settings.compute.inference_jobs)
        self._dump = {"preset": request.preset, **self.settings.model_dump(mode="json")}
        self._flat = flatten(self._dump)

    def sets(self, sampler: bool) -> list[str]:
        """The sets of slices that a method predicts. One with a single answer is only compared and shown."""
        return ["calibration", "test", *self.shifts] if sampler else ["test", *{"metal"} & {*self.shifts}]

    def measurements(self, name: str) -> list[str]:
        return [f"measurements/{name}-{part}.npy" for part in self.data_parts]

    def predictions(self, method: str, name: str) -> list[str]:
        return [f"predictions/{method}/{name}-{part}.npy" for part in self.inference_parts]

    def model_files(self, name: str, methods: Iterable[str] | None = None) -> list[str]:
        """The file `name` of each trained model of `methods`, or of all methods."""
        chosen = self.methods if methods is None else methods
        return [
            f"{model_folder(method, seed)}/{name}"
            for method in chosen
            for seed in self.settings.seeds(method)
        ]

    def order(
        self,
        step: str,
        *reads: str,
        uses: Iterable[str] = (),
        given: Callable[[Any], Mapping[str, Any]] = lambda _: {},
        content: Callable[[Any], str | None] = lambda _: None,
        files: Iterable[Path] = (),
        gpu: bool = False,
    ) -> Callable[..., str]:
        """A rule's `params.order`, for a job whose log is logs/STEP.log or logs/STEP/WILDCARDS.log.

        `reads` and `uses` name settings or whole sections, and may hold wildcards. The step gets no others,
        and a change in `reads` reruns it. `given` adds values that are no settings. `content` digests
        whatever else the results depend on, and `files` are such things that ship with the workflow.
        """

        def write(wildcards: Any, input: Any, output: Any) -> str:
            named = dict(wildcards.items())
            read, used = (self._pick(key.format(**named) for key in keys) for keys in (reads, uses))
            entries = [PACKAGE / "steps" / f"{step}.py"]
            if any(key.startswith("methods.{") for key in reads) and (method := named["method"]) != "fbp":
                entries.append(locate(method, self._dump["methods"][method])[0])
                if (sampler := f"methods.{method}.sampler") in read:
                    # A sampler is its class and its code, wherever the file lies.
                    used[sampler] = read.pop(sampler)
                    read["sampler_class"] = used[sampler].rpartition(":")[2]
            return Order(
                name="/".join([step, "-".join(named.values())]).rstrip("/"),
                step=step,
                wildcards=named,
                inputs=_by_name(input),
                outputs=_by_name(output),
                reads=read,
                uses={key: value for key, value in used.items() if key not in read} | dict(given(wildcards)),
                code=self.code.digests(*entries) | {file.name: file_digest(file) for file in files},
                content=content(wildcards),
                gpu=gpu and named.get("method") != "fbp",
            ).to_json()

        return write

    def resources(self, kind: str, gpu: bool = False) -> dict[str, Any]:
        """Of a rule whose needs are compute.resources.`kind`. Each retry asks for as much again."""
        need, cluster = getattr(self.settings.compute.resources, kind), self.settings.cluster
        gpus = cluster.gpus if gpu else 0
        resources = {
            "mem_mb": lambda wildcards, attempt: need.mem_mb * attempt,
            "runtime": lambda wildcards, attempt: need.minutes * attempt,
            "gpu": gpus,
            "slurm_account": cluster.account,
            "slurm_partition": cluster.gpu_partition if gpus else cluster.cpu_partition,
        }
        return {name: value for name, value in resources.items() if value}

    def _pick(self, keys: Iterable[str]) -> dict[str, Any]:
        prefixes = tuple(f"{key}." for key in keys)
        return {key: value for key, value in self._flat.items() if f"{key}.".startswith(prefixes)}


def _by_name(files: Any) -> dict[str, list[str]]:
    return {
        name: [str(paths)] if isinstance(paths, str) else [*map(str, paths)] for name, paths in files.items()
    }
