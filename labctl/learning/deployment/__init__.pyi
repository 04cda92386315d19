from .perceptron import Deploy as Deploy
