"""The simulated gas pipeline and its attackers."""
