"""Readers and writers of DICOM, NIfTI, MetaImage and NRRD."""
