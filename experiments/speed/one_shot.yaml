# A small extractor and few steps, so that memory can be followed up to every target.
name: one-shot-memory
data: {name: imagenette-dogfish, size: 64, extractor: resnet18.a1_in1k}
model: linear
training: {optimizer: adam, lr: 0.01, epochs: 10, batch_size: 32}
threats:
  - {name: targeted-poisoning, test_last: 1100, targets: 64, attacks: {name: fast-collision, steps: 5}}
