"""The benchmark of Vitorino et al. (2024): regular and adversarial training, each with and without attack."""
