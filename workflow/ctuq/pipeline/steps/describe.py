"""Write study.json once the scores exist, so that it describes the settings that they come from."""

from pathlib import Path

from ctuq.io.storage import write_json
from ctuq.layout import model_folder
from ctuq.pipeline.steps.job import Job
from ctuq.study.provenance import describe
from ctuq.study.receipts import read_receipts
from ctuq.study.result_files import FACTS


def run(job: Job) -> None:
    accepted = {name: receipt.accepted for name, receipt in read_receipts(Path()).items() if receipt.accepted}
    trainings = {name.removeprefix("train/"): code for name, code in accepted.items() if "train/" in name}
    models = {model_folder(*name.rsplit("-", 1)): code for name, code in trainings.items()}
    in_use = {
        folder: code for folder, code in models.items() if Path(folder, "model.json") in job.inputs["models"]
    }
    data_steps = sorted({name.partition("/")[0] for name in accepted} - {"train"})
    settings = dict(job.settings)
    preset, preset_settings = settings.pop("preset"), settings.pop("preset_settings")
    # Until they are made again, a redraw would show the old tables under the new settings.
    Path(FACTS).unlink(missing_ok=True)
    write_json(job.output("study"), describe(preset, settings, preset_settings, in_use, data_steps))
