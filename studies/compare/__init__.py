"""Comparing detectors across data sets."""
