# The poisons of one-shot.yaml: with the same store, nothing is crafted.
name: one-shot-kill-defenses
data: {name: imagenette-dogfish, size: 299, extractor: inception_v3.tv_in1k}
model: linear
training: {optimizer: adam, lr: 0.01, epochs: 100, batch_size: 32}
defenses:
  - none
  - {name: weight-decay, rate: 0.001}
  - sphere
  - slab
  - loss
  - svd
  - knn
  - deep-knn
  - random-filter
  - perfect-filter
threats:
  - {name: targeted-poisoning, test_last: 1100, targets: 1099, control: false}
