"""The product beside plain baselines, in one run: `make benchmark`."""
