"""Backbones, ST-Adapters and the classifier head."""
