description: The paper's scenario C, mixed views. Five organs of OrganAMNIST among coronal and sagittal slices.
classes: [bladder, femur-left, femur-right, heart, kidney-left]
id: {source: organamnist, labels: [0, 1, 2, 3, 4]}
start_per_class: 10
pool_per_class: 150
test_per_class: 300
ood:
  - {source: organcmnist, count: 4000}
  - {source: organsmnist, count: 4000}
