"""How models/fetch makes each model. PyTorch is imported only when a model has to be exported."""
