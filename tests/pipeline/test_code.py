import subprocess
import sys

import pytest

from ctuq.errors import InputError
from ctuq.layout import PACKAGE
from ctuq.study.code import Code

STEPS = sorted(path.stem for path in (PACKAGE / "pipeline" / "steps").glob("[!_]*.py"))


def digests(folder, *entries):
    return Code(folder / "cache.json").digests(*entries)


def digest(folder, text):
    (folder / "mine.py").write_text(text)
    return digests(folder, folder / "mine.py")["mine.py"]


def test_comments_docstrings_and_layout_do_not_count(tmp_path):
    plain = digest(tmp_path, "def f(x):\n    return x + 'a'\n")
    assert (
        digest(tmp_path, '"""About."""\ndef f(\n x,\n):\n  """Adds."""\n  return (x + "a")  # so\n') == plain
    )


def test_every_change_of_meaning_counts(tmp_path):
    values = [
        "0",
        "0.0",
        "False",
        "None",
        "''",
        "[]",
        "()",
        "b''",
        "x[1:]",
        "x[:1]",
        "{**x}",
        "{None: x}",
        "-x",
    ]
    assert len({digest(tmp_path, f"y = {value}") for value in values}) == len(values)


def test_a_digest_is_the_same_in_every_release_and_version_of_python(tmp_path):
    # If this value changed, every stored model would be trained again.
    assert digest(tmp_path, "def f(x, *, y=1):\n    return f'{x!r} {y[\"é\"]}'\n") == "3a320cded61f"


def test_modules_beside_a_users_file_are_followed(tmp_path):
    files = {
        "mine.py": "import nets.unet, torch",
        "nets/unet.py": "from . import blocks",
        "nets/blocks.py": "",
    }
    write(tmp_path, files | {"unused.py": ""})
    assert digests(tmp_path, tmp_path / "mine.py").keys() == files.keys()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_users_installed_package_is_followed_and_the_libraries_beside_it_are_not(tmp_path):
    site = tmp_path / "site-packages"
    write(
        site,
        {
            "lab/samplers/mine.py": "import lab.nets, library.layers\nfrom .. import losses",
            "lab/nets.py": "",
            "lab/losses.py": "",
            "lab/unused.py": "",
            "single.py": "import library.layers",
            "library/layers.py": "",
        },
    )
    assert digests(tmp_path, site / "lab/samplers/mine.py").keys() == {
        "mine.py",
        "../nets.py",
        "../losses.py",
    }
    assert digests(tmp_path, site / "single.py").keys() == {"single.py"}


def test_the_libraries_installed_beside_ctuq_are_not_followed(tmp_path, monkeypatch):
    monkeypatch.setattr("ctuq.study.code.PACKAGE", tmp_path / "ctuq")
    files = {
        "ctuq/pipeline/steps/train.py": "import ctuq.domains.chest.units, library.layers, single",
        "ctuq/domains/chest/units.py": "",
    }
    write(tmp_path, files | {"library/layers.py": "", "single.py": ""})
    assert digests(tmp_path, tmp_path / "ctuq/pipeline/steps/train.py").keys() == files.keys()


def test_broken_code_is_named_with_its_line(tmp_path):
    with pytest.raises(InputError, match=r"mine\.py, line 2"):
        digest(tmp_path, "x = 1\ndef\n")


@pytest.mark.slow
def test_the_digest_of_a_step_covers_all_that_python_imports_for_it(tmp_path):
    script = f"""
import importlib, sys
for step in {STEPS}:
    for name in [name for name in sys.modules if name.partition(".")[0] == "ctuq"]:
        del sys.modules[name]
    importlib.import_module("ctuq.pipeline.steps." + step)
    own = {{name: module for name, module in sys.modules.items() if name.startswith("ctuq.")}}
    print(*(name for name, module in own.items() if not hasattr(module, "__path__")))
"""
    lines = subprocess.check_output(
        [sys.executable, "-c", script], cwd=PACKAGE.parent, text=True
    ).splitlines()
    for step, line in zip(STEPS, lines, strict=True):
        imported = {name.replace(".", "/") + ".py" for name in line.split()}
        assert imported <= digests(tmp_path, PACKAGE / "pipeline" / "steps" / f"{step}.py").keys(), step


def test_inference_does_not_depend_on_the_code_after_it(tmp_path):
    files = digests(tmp_path, PACKAGE / "pipeline" / "steps" / "infer.py")
    after = ("cli/", "api/", "report/", "study/settings/", "uq/bounds", "uq/rcps", "io/tables")
    assert [name for name in files if name.removeprefix("ctuq/").startswith(after)] == []
    assert {name.rpartition("/")[0] for name in files if "pipeline" in name} == {"ctuq/pipeline/steps"}
