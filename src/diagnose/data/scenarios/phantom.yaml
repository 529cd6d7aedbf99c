description: Synthetic CT-like slices. Axial views of four organs are ID; other views and bad acquisitions are OOD.
synthetic: true
classes: [liver, kidney, spleen, bladder]
id: {source: phantom, where: {view: 0}, share: 0.5}
start_per_class: 5
pool_per_class: 70
ood:
  - {source: phantom, where: {view: [1, 2]}, count: 900}
  - {source: phantom, where: {view: 0}, corrupt: true, count: 700}
