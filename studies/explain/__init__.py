"""Explaining and probing a trained detector as a black box."""
