description: The paper's scenario D, other sites. Camelyon17-WILDS (Bandi et al. 2018), with centre 1 as the target.
classes: [normal, tumour]
id: {source: camelyon17, where: {center: 1}}
off_target: {source: camelyon17, where: {center: [0, 3, 4]}, count: 8000}
query: {per_class: 1, from_each: slide}
start_per_class: 50
pool_per_class: 1000
test_per_class: 1000
