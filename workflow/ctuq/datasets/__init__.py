"""From files to a study's slices: the index, the patients and their splits."""
