"""Language models and Lang4Sim2Real pretraining."""
