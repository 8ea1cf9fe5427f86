"""Retraining by gradient descent."""
