"""Which files are one patient, and which patients go to which split."""
