description: Synthetic CT-like volumes. Axial series of four organs are ID; other planes and bad acquisitions are OOD.
synthetic: true
classes: [liver, kidney, spleen, bladder]
id: {source: phantom-3d, where: {view: 0}, share: 0.6}
start_per_class: 3
pool_per_class: 40
ood:
  - {source: phantom-3d, where: {view: [1, 2]}, count: 300}
  - {source: phantom-3d, where: {view: 0}, corrupt: true, count: 240}
