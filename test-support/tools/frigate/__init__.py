"""Drives `edgerun serve` with libzmq, as Frigate does."""
