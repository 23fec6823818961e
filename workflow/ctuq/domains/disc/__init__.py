"""Acrylic discs with holes, as in the Helsinki Tomography Challenge 2022, in attenuation per mm."""
