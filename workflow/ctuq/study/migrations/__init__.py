"""All that ctuq knows about the study formats of earlier releases. Other modules see only today's.

Format 1    Receipts have other keys, and digests of ctuq's code for every job. summary/facts.json has no
            digests of the results. Differences have bootstrap intervals. Calibrations have no probe.
Format 2    A training follows its method's version. study.json has the preset's own settings.
Format 3    Every step has a version. rules.json says what its λ was set on (see calibrations.py).

Reading a study never rewrites it. Only `files.record_training_slices` writes, and only a run calls that.
"""
