description: The paper's scenario B, bad acquisitions. OrganAMNIST among corrupted copies of other OrganAMNIST images.
classes: [bladder, femur-left, femur-right, heart, kidney-left, kidney-right, liver, lung-left, lung-right, pancreas, spleen]
id: {source: organamnist}
start_per_class: 10
pool_per_class: 150
test_per_class: 300
ood:
  - {source: organamnist, corrupt: true, count: 8000}
