"""Trains a torch.nn.Module on Hansa's kernels. Importing this package imports PyTorch.

`function` makes the module a pure function, and `capture` exports that as a graph of core ATen
operations. `graph` traces the graph through `rules`, and `check` holds the result against PyTorch.
If any of that fails, or on the PyTorch engine, `external` puts the module itself in the program,
and `groups` and `calling` run it. `model` joins them as a training's model.
"""
