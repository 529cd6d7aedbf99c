"""The rules of a labelling project: items, annotations, patients, the split and batches."""
