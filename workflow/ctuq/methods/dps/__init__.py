"""The paper's conditional Wasserstein GAN."""
