"""The backend interface, the model folder, and one adapter per trainer."""
