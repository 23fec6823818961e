"""One module for each file format of sinograms. `opening` picks among them."""
