"""A machine's answers, which help the readers and the model, and are never labels."""
