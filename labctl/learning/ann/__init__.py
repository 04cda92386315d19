"""The perceptron on synaptic transistors."""
