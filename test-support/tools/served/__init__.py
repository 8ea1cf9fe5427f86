"""Drives `edgerun serve --http` from outside."""
