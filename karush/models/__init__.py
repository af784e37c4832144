"""Solutions, prediction and saved models."""
