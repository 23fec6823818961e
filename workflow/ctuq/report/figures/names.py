"""What procedures, bounds, shifts and nodules are called in figures and in the report."""

PROCEDURES = {
    "raw": "Raw quantiles",
    "additive": "Additive",
    "scaled": "Scaled",
    "krcps": "K-RCPS variant",
    "tissue": "By tissue",
    "entrywise": "Entrywise",
    "lesion": "For lesions",
}
BOUNDS = {"hoeffding": "Hoeffding", "hb": "Hoeffding–Bentkus", "wsr": "WSR", "crc": "CRC (in expectation)"}
SHIFTS = {"metal": "Metal", "lesion": "Lesion", "noise": "More noise", "views": "Fewer views"}
NODULES = {"solid": "Solid", "ground_glass": "Ground-glass", "annotated": "Annotated"}
QUANTITIES = {
    "mean_hu": "A nodule's mean (HU)",
    "diameter_mm": "A nodule's diameter (mm)",
    "share_under_minus_950_hu": "The lungs' share under −950 HU",
}
