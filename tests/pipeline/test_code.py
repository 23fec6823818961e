"""The digests of a plug-in's code."""

import pytest

from ctuq.errors import InputError
from ctuq.study.code import plugin_code


def digests(entry):
    return plugin_code("mine", {"sampler": f"{entry}:Mine"})


def digest(folder, text):
    """In a new folder each time, since a process reads a file once."""
    (own := folder / str(len(list(folder.iterdir())))).mkdir()
    (own / "mine.py").write_text(text)
    return digests(own / "mine.py")["mine.py"]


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
    assert digests(tmp_path / "mine.py").keys() == files.keys()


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
    assert digests(site / "lab/samplers/mine.py").keys() == {
        "mine.py",
        "../nets.py",
        "../losses.py",
    }
    assert digests(site / "single.py").keys() == {"single.py"}


def test_ctuqs_own_code_does_not_count(tmp_path, monkeypatch):
    monkeypatch.setattr("ctuq.study.code.PACKAGE", tmp_path / "ctuq")
    write(tmp_path, {"mine.py": "import ctuq.methods.unet", "ctuq/methods/unet.py": ""})
    assert digests(tmp_path / "mine.py").keys() == {"mine.py"}


def test_broken_code_is_named_with_its_line(tmp_path):
    with pytest.raises(InputError, match=r"mine\.py, line 2"):
        digest(tmp_path, "x = 1\ndef\n")
