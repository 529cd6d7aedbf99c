"""What a machine's suggestions teach a model, and how far the readers' labels show that they deserve it."""
