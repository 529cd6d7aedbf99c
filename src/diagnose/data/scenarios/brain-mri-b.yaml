description: Meningiomas and pituitary tumours (Bhuvaji et al. 2020) among the set's other slices, which are four fifths of the pool.
folders:
  slices: {images: full/brain_mri}
id: {source: slices, labels: [meningioma_tumor, pituitary_tumor]}
start_per_class: 10
pool_per_class: 140
ood:
  - {source: slices, labels: [glioma_tumor, no_tumor], count: 1120}
