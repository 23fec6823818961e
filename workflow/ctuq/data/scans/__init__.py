"""CT images in files: reading them as slices, and writing maps in their place."""
