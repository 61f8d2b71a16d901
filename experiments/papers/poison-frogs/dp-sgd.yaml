# The first 200 poisons of one-shot.yaml. Private victims cannot share batches, and so take longer.
name: one-shot-kill-dp-sgd
data: {name: imagenette-dogfish, size: 299, extractor: inception_v3.tv_in1k}
model: linear
training: {optimizer: adam, lr: 0.01, epochs: 100, batch_size: 32}
defenses: [none, {name: dp-sgd, epsilon: 8}]
threats:
  - {name: targeted-poisoning, test_last: 1100, targets: 200, control: false}
