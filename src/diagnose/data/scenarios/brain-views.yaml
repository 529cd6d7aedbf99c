description: Stand-in for scenario C. Axial slices of the Brain Tumor MRI set (Nickparvar 2021) among coronal and sagittal ones; the views are model-labelled.
classes: [glioma, meningioma, pituitary]
id: {source: brain_mri_32.npz, where: {view: 0}}
start_per_class: 10
pool_per_class: 130
ood:
  - {source: brain_mri_32.npz, where: {view: [1, 2]}}
