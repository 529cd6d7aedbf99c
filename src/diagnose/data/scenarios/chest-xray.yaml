description: The projection of frontal chest X-rays (Cohen et al. 2020), among that archive's lateral views and CT slices.
folders:
  xrays: {images: full/chest_xray/images, table: full/chest_xray/metadata.csv, label_column: view}
id: {source: xrays, labels: [PA, AP, AP Supine], group: patient}
start_per_class: 5
ood:
  - {source: xrays, labels: [L, Axial, Coronal]}
