"""The unseen-attack study of Kus et al. (2022): omit one attack from training, or train on one only."""
