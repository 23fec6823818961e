"""Settings: their types, the files that they come from, and how they depart from the paper."""
