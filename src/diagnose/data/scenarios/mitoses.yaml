description: Mitotic figures of AMi-Br (Bertram et al. 2025), by the majority of three pathologists, split by slide. It has no junk.
folders:
  patches:
    images: full/mitoses/images
    table: full/mitoses/readers.csv
    label_column: [expert1, expert2, expert3]
    patient_column: slide
id: {source: patches, labels: [normal, atypical], group: patient}
start_per_class: 10
