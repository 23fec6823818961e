"""The numbers that the disc's modules share. Attenuation is per mm."""

ACRYLIC_PER_MM = 0.033
# What 1 stands for on the [0, 1] scale. 0 is air.
HIGHEST_PER_MM = 0.05
DIAMETER_MM = 69.75
FIELD_MM = 75.94
