"""What the rules need to know: the study's methods and sets, and each job's files, spec and resources."""

import json
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from snakemake.io import ancient, unpack

from ctuq.io.storage import file_digest, read_json
from ctuq.layout import ANNOTATED, MEASURED, NODULE_SETS, PACKAGE, model_folder
from ctuq.methods.loading import locate
from ctuq.methods.registry import MethodSpec
from ctuq.pipeline.request import Request
from ctuq.study.code import Code, plugin_code, tracked_digest
from ctuq.study.receipts import JobSpec
from ctuq.study.settings.layers import flatten

# The command of every rule. `exec` lets the scheduler's signals reach the step.
STEP = f"exec {shlex.quote(sys.executable)} -P -m ctuq.pipeline.steps {{params.job:q}}"
# The input by which Snakemake is told that a job is due.
_DUE = "due_file"


class Plan:
    def __init__(self, request: Request) -> None:
        self.request, self.settings, self.redraw = request, request.settings, request.redraw
        self.scans, self.code = request.scans, Code(request.cache / "code.json")
        self.specs = self.settings.specs
        self.methods, self.samplers, self.shifts = [*self.specs], self.settings.samplers, self.settings.shifts
        # The set that calibrates, and the set that the tables are of.
        self.held_out = {
            role: MEASURED if self.settings.measured else role for role in ("calibration", "test")
        }
        self.data_parts = range(self.settings.compute.data_jobs)
        self.inference_parts = range(self.settings.compute.inference_jobs)
        self._tracked = cache(lambda method: tracked_digest(method, self.settings.options(method)))
        self._flat = flatten({"preset": request.preset, **self.settings.model_dump(mode="json")})
        self._not_default = flatten(self.settings.model_dump(mode="json", exclude_defaults=True)).keys()
        # The run that wrote the file may have ended before a job on a cluster starts.
        exists = request.due_file is not None and request.due_file.exists()
        self._due = set(read_json(request.due_file)["reasons"] if request.due_file and exists else ())

    @property
    def workdir(self) -> Path:
        """Jobs are listed in an empty folder, so that a refused run has written nothing to the study."""
        return self.request.listing.parent if self.request.listing and not self.redraw else self.request.study

    def sets(self, intervals: bool) -> list[str]:
        """The sets of slices that a method predicts, with or without `intervals` of its own."""
        nodules = [NODULE_SETS["test"]] * self.settings.has_nodules
        nodules += [ANNOTATED] * bool(self.scans.annotations)
        if not intervals:
            calibration = ["calibration", *[NODULE_SETS["calibration"]] * self.settings.has_nodules]
            calibration *= self.settings.has_leaderboard
            return [self.held_out["test"], *{"metal"} & {*self.shifts}, *nodules, *calibration]
        nodules += [NODULE_SETS["calibration"]] * self.settings.has_nodules
        return list(dict.fromkeys([*self.held_out, *self.held_out.values(), *self.shifts, *nodules]))

    def method_pattern(self, admits: Callable[[MethodSpec], object]) -> str:
        """A constraint on a rule's wildcard `method`."""
        return "|".join(name for name, spec in self.specs.items() if admits(spec)) or "(?!)"

    def measurements(self, name: str) -> list[str]:
        if name in (MEASURED, ANNOTATED):
            return [f"measurements/{name}.npy"]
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

    def target(self, *files: str | Iterable[str]) -> Callable[[Any], list[str]]:
        """The input of a rule that only names a target."""

        def wanted(_: Any) -> list[str]:
            paths = [str(path) for group in files for path in ([group] if isinstance(group, str) else group)]
            self._list({"wanted": paths})
            return paths

        return wanted

    def inputs(self, step: str, **files: Any) -> Any:
        """A rule's named input `files`: paths, lists of them, or functions of the wildcards.

        Snakemake reruns a job whose input is newer than its output, but a copy or a checkout changes such
        times. So a job's inputs are `ancient`, unless it is due. Then it gets one more, written just now.
        """

        def named(wildcards: Any) -> dict[str, list[str]]:
            values, found = dict(wildcards.items()), {}
            flag = str if _job_name(step, values) in self._due else ancient
            for name, given in files.items():
                paths = given(wildcards) if callable(given) else given
                listed = [paths] if isinstance(paths, str) else paths
                found[name] = [flag(str(path).format(**values)) for path in listed]
            if self.request.due_file and flag is str:
                found[_DUE] = [str(self.request.due_file.relative_to(self.request.study))]
            return found

        return unpack(named)

    def job(
        self,
        step: str,
        *result_settings: str,
        runtime_settings: Iterable[str] = (),
        extra: Callable[[Any], Mapping[str, Any]] = lambda _: {},
        content: Callable[[Any], str | None] = lambda _: None,
        files: Iterable[Path] = (),
        gpu: bool = False,
    ) -> Callable[..., str]:
        """A rule's `params.job`: its `JobSpec`. Its log must be logs/STEP.log or logs/STEP/WILDCARDS.log.

        Args:
            step: The module that the job runs.
            result_settings: Keys or whole sections, which may hold wildcards. A change in one reruns the job.
                Every job has data.domain among them.
            runtime_settings: The same, for those that change no result. The step gets no other settings.
            extra: Gives further values for the step, which are no settings.
            content: Gives a digest of what the job reads outside the study.
            files: Such things that ship with the workflow.
            gpu: Whether the job takes a GPU, if there is one.
        """

        def spec(wildcards: Any, input: Any, output: Any) -> str:
            named = dict(wildcards.items())
            results, runtime = (
                self._pick(key.format(**named) for key in keys)
                for keys in ((*result_settings, "data.domain"), runtime_settings)
            )
            module, digest = PACKAGE / "pipeline" / "steps" / f"{step}.py", content(wildcards)
            if "methods.{method}" in result_settings and self.specs[named["method"]].model:
                code, digest = self._method_terms(module, named["method"], results, runtime)
            else:
                code = self.code.digests(module) | {file.name: file_digest(file) for file in files}
            text = JobSpec(
                name=_job_name(step, named),
                step=step,
                wildcards=named,
                inputs=_by_name(input),
                outputs=_by_name(output),
                result_settings=results,
                runtime_settings=runtime | dict(extra(wildcards)),
                defaulted=[key for key in results if key in self._flat and key not in self._not_default],
                code=code,
                content=digest,
                gpu=gpu and ((own := self.specs[named["method"]]).trains or own.has_intervals),
                accept_models=self.request.accept_models,
            ).to_json()
            self._list({"job": json.loads(text)})
            return text

        return spec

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

    def _method_terms(
        self, module: Path, method: str, results: dict[str, Any], runtime: dict[str, Any]
    ) -> tuple[dict[str, str], str | None]:
        """The code and content of a job that runs `method`. Options without effect move to `runtime`."""
        spec, options, training = self.specs[method], self.settings.options(method), module.stem == "train"
        without_effect = ["sampler", "tracked_files", *(spec.sampling_options if training else ())]
        for key in [key for key in results if key.startswith(f"methods.{method}.")]:
            if key.split(".")[2] in without_effect:
                runtime[key] = results.pop(key)
        source, class_name = locate(method, options)
        if "sampler" in options:  # a plug-in is its class and its code, wherever the file lies
            results["sampler_class"] = class_name
        if training:
            code = plugin_code(method, options) | {f"the method {method}": f"version {spec.version}"}
        else:
            code = self.code.digests(module, source)
        return code, self._tracked(method)

    def _pick(self, keys: Iterable[str]) -> dict[str, Any]:
        prefixes = tuple(f"{key}." for key in keys)
        return {key: value for key, value in self._flat.items() if f"{key}.".startswith(prefixes)}

    def _list(self, entry: dict[str, Any]) -> None:
        if self.request.listing:
            with self.request.listing.open("a") as file:
                print(json.dumps(entry), file=file)
            self.code.save()


def _job_name(step: str, wildcards: Mapping[str, str]) -> str:
    return "/".join([step, "-".join(wildcards.values())]).rstrip("/")


def _by_name(files: Any) -> dict[str, list[str]]:
    named = {name: [paths] if isinstance(paths, str) else paths for name, paths in files.items()}
    return {name: [*map(str, paths)] for name, paths in named.items() if name != _DUE}
