"""From per-slice records of a method to the tables of the study."""
