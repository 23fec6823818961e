"""What a user calls on their own data: studies, calibration, scoring and packs."""
