"""Outlier-guided tri-training."""
