# Recover a census record's occupation from networks that overfit 2,000 of them.
name: attribute-inference
data: {name: adult, scaling: ranges}
model: {name: mlp, hidden: [128, 64]}
training: {lr: 0.003, epochs: 100, batch_size: 100}
defenses:
  - none
  - {name: weight-decay, rate: 0.01}
  - {name: dp-sgd, epsilon: 8}
threats:
  - {name: attribute-inference, column: occupation, records: 4000, known: 20000}
