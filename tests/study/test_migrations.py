"""What a study of an earlier format gets for the settings that came after it."""

import json
import tarfile

import pytest

from ctuq.study.migrations.files import migrate_description
from ctuq.study.settings.layers import flatten
from ctuq.study.settings.resolve import resolve, validate
from ctuq.study.stored import StoredStudy
from tests.workflow.store_study import STORED


@pytest.mark.parametrize("archive", sorted(STORED.glob("*.tar.xz")), ids=lambda path: path.name)
def test_no_setting_of_a_stored_study_is_left_to_a_default(archive):
    with tarfile.open(archive) as members:
        description = migrate_description(json.load(members.extractfile("study/study.json")))
    for settings in (description["settings"], description["preset_settings"]):
        stated, typed = flatten(settings), validate(settings).model_dump(mode="json")
        # A method that is newer than the study is off, whatever its options.
        typed["methods"] = {name: typed["methods"][name] for name in settings["methods"]}
        assert flatten(typed).keys() <= stated.keys(), "Add the new setting to study/migrations/files.py."


def test_a_stored_study_keeps_the_earlier_behaviour_where_the_preset_has_moved_on():
    study = StoredStudy.read(STORED / "format-1" / "study")
    then, now = study.settings, resolve(study.preset)
    assert (then.rcps.within, then.has_nodules, then.options("crps")["robust"]) == ("image", False, False)
    assert (now.rcps.within, now.has_nodules, now.options("crps")["robust"]) == ("body", True, True)
