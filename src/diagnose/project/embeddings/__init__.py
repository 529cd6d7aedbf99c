"""A project that runs on embeddings which its user already has."""

NOT_EMBEDDED = (
    "The project runs on your own embeddings, and has none of {}. Put it among the project's images, and give it a row "
    "in their file."
)
