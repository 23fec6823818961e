"""What procedures, bounds and shifts are called in figures and in the report."""

PROCEDURES = {
    "raw": "Raw quantiles",
    "additive": "Additive",
    "scaled": "Scaled",
    "krcps": "K-RCPS variant",
    "tissue": "By tissue",
    "entrywise": "Entrywise",
}
BOUNDS = {"hoeffding": "Hoeffding", "hb": "Hoeffding–Bentkus", "wsr": "WSR", "crc": "CRC (in expectation)"}
SHIFTS = {"metal": "Metal", "lesion": "Lesion", "noise": "More noise", "views": "Fewer views"}
