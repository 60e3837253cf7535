"""The PyTorch engine, which runs a stage's clients with PyTorch's operations on any device."""
