"""Signals, sequences, volumes and multi-band images: arrays of any rank."""
