# One poison against transfer learning, small enough for a laptop.
name: one-shot
data: {name: imagenette-dogfish, size: 96, extractor: resnet50.a1_in1k}
model: linear
training: {optimizer: adam, lr: 0.01, epochs: 100, batch_size: 32}
defenses: [none, weight-decay, deep-knn]
threats:
  - {name: targeted-poisoning, test_last: 1100, targets: 32, export: true}
