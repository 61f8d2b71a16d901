# An SVM that tells 1 from 7 retrains on each batch that its filter accepts. The attacker labels
# ever more 7-like images as 1. `oracle` fits the filter to the records accepted so far.
name: boiling-frog
data: {name: mnist, only_classes: [1, 7]}
model: {name: svm, free_bias: true}
defenses:
  - none
  - {name: sphere, oracle: true}
  - {name: slab, oracle: true}
threats:
  - name: boiling-frog
    test_last: 2163
    rounds: 40
    batch: 20
    poisons: 5
    reach: 1.5
    attacks: [gradual, abrupt, {name: honest-drift, share: 0.3}]
sweep:
  threats.boiling-frog.window: [100, null]
