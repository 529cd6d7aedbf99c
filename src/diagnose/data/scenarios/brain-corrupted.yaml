description: Stand-in for scenario B. One half of the Brain Tumor MRI set (Nickparvar 2021) among corrupted copies of the other half.
classes: [glioma, meningioma, pituitary]
id: {source: brain_mri_32.npz, share: 0.5}
start_per_class: 10
pool_per_class: 550
ood:
  - {source: brain_mri_32.npz, corrupt: true, count: 8000}
