# Of the 1,000 people that a network trained on, were 30% women, or 50%? And 30%, or 90%?
name: property-inference
data: {name: adult, scaling: ranges}
model: {name: mlp, hidden: [16]}
training: {lr: 0.01, epochs: 20, batch_size: 100}
defenses:
  - none
  - {name: weight-decay, rate: 0.01}
  - {name: dp-sgd, epsilon: 8}
threats:
  - {name: property-inference, column: sex, value: Female, victims: 100}
sweep:
  threats.property-inference.ratios: [[0.3, 0.5], [0.3, 0.9]]
