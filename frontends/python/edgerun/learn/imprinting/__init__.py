"""Retraining from a few photos, by weight imprinting."""
