from .training import BayesNN as BayesNN
