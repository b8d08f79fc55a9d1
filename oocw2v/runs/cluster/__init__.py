"""One run spread over the workers of a Dask cluster that share the model's directory."""
