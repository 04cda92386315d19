"""The sample under the probes, solved node by node as instruments drive it."""
