"""The only importers of Ray and of MLflow."""
